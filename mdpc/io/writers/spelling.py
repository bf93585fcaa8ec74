"""Names and numbers that are safe to write in a language."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from flint import fmpq, fmpz

from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.numerals import exact_text
from mdpc.native.kernels import Array

_MOST_DECIMALS = 400


def identifiers(
    names: Iterable[object], prefix: str, taken: Collection[str], *, is_ascii: bool = False
) -> list[str]:
    """A different identifier for each name, and the name itself wherever it will do."""
    others = re.compile(r"\W+", re.ASCII if is_ascii else re.UNICODE)
    used, spelt = set(taken), []
    for number, given in enumerate(names):
        name = unicodedata.normalize("NFKC", str(given))
        if not name.isidentifier() or (is_ascii and not name.isascii()):
            name = others.sub("_", name.replace("=-", "_minus_").replace("(-", "_minus_")).strip(
                "_"
            )
            name = name if name.isidentifier() else prefix + name
            name = name if name.isidentifier() and name != prefix else f"{prefix}{number}"
        while name in used:
            name += f"_{number}"
        used.add(name)
        spelt.append(name)
    return spelt


def numeral(number: Number) -> str:
    """Exactly: as a decimal if it has one, and otherwise as a fraction."""
    fraction = fmpq(number)
    top, bottom = fraction.p, fraction.q
    places = int(bottom.bit_length())
    if bottom == 1 or places > 4 * _MOST_DECIMALS or fmpz(10) ** places % bottom:
        return exact_text(fraction)
    digits = str(abs(top) * fmpz(10) ** places // bottom).zfill(places + 1)
    return f"{'-' * bool(top < 0)}{digits[:-places]}.{digits[-places:].rstrip('0')}"


def numerals(numbers: Array, sign: int = 1) -> list[str]:
    """Equal numbers are mostly one object, which is spelt once."""
    items = numbers.tolist()
    texts = {
        key: numeral(sign * x) for key, x in dict(zip(map(id, items), items, strict=True)).items()
    }
    return list(map(texts.__getitem__, map(id, items)))
