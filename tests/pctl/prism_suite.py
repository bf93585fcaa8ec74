"""Reads PRISM's regression tests in place, and scores mdpc on them.

`// RESULT: x` gives the answer of the property below it, and `// RESULT (N=2): x` the answer for
those constants, which the `.args` files set.
"""

import math
import re
import warnings
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import mdpc
from mdpc.base.diagnostics import MdpcError, Source
from mdpc.lang.prism.properties import Properties

_RESULT = re.compile(r"//\s*RESULT\s*(?:\(([^)]*)\))?\s*:\s*(.*?)\s*(?://.*)?$", re.MULTILINE)
_SUFFIXES = (".prism", ".pm", ".nm", ".sm")
# The recorded decimals come from PRISM's own iterations.
_TOLERANCE = 1e-5


class Case(NamedTuple):
    model: Path
    properties: Path
    number: int
    text: str
    settings: dict
    expected: str

    def __str__(self):
        return f"{self.properties.name} #{self.number} {self.text} {self.settings or ''}"


def cases(folder):
    for path in sorted(folder.rglob("*.props")):
        stems = (path.with_name(path.name.rsplit(".", cut)[0]) for cut in (1, 2, 3))
        model = next((x for x in stems if x.suffix in _SUFFIXES and x.exists()), None)
        beside = [x for x in path.parent.iterdir() if x.suffix in _SUFFIXES]
        if (model := model or (beside[0] if len(beside) == 1 else None)) is None:
            continue
        options = [x.with_name(x.name + ".args") for x in (model, path)]
        options = "\n".join(x.read_text() for x in options if x.exists())
        given = re.findall(r"(?m)^[^#\n]*?-const\s+(\S+)", options)
        common = {k: v for x in given[:1] for k, v in _settings(x).items() if ":" not in v}
        text, done = path.read_text(errors="replace"), 0
        for number, entry in enumerate(Properties(Source(path.name, text), None, True).listed, 1):
            for constants, expected in _RESULT.findall(text, done, entry.span.start):
                if expected != "?":
                    settings = common | _settings(constants)
                    yield Case(model, path, number, entry.span.text, settings, expected)
            done = entry.span.end


def _settings(text):
    return dict(pair.split("=") for pair in text.replace(" ", "").split(",") if "=" in pair)


def outcome(case, mode, whole=False):
    """One of "right", "wrong" and "refused", with what mdpc said. `whole` asks through `check`."""
    asked = {"properties": case.properties, "property": case.number}
    try:
        with warnings.catch_warnings(action="ignore"):
            if whole:
                [answer] = mdpc.check(case.model, settings=case.settings, mode=mode, **asked)
            else:
                answer = mdpc.solve(mdpc.load(case.model, case.settings, **asked), mode=mode)
            found = answer.start_value
    except mdpc.InfeasibleError as error:
        return "right" if case.expected == "NaN" else "wrong", str(error)
    except MdpcError as error:
        return "right" if case.expected.startswith("Error") else "refused", str(error)
    return "right" if _agrees(found, case.expected) else "wrong", str(found)


def _agrees(found, expected):
    if isinstance(found, bool) or expected in ("true", "false"):
        return str(found).lower() == expected
    if expected.startswith(("Error", "NaN")):
        return False
    if isinstance(found, list):
        pairs = re.findall(r"\(([^(),]+),([^(),]+)\)", expected)
        pairs.sort(key=lambda pair: Fraction(pair[0]))
        return len(pairs) == len(found) and all(map(_agrees, sum(found, ()), sum(pairs, ())))
    if isinstance(found, tuple):
        return all(map(_agrees, found, expected.strip("[]").split(",")))
    text = expected.split("=")[-1].strip(" ~")
    try:
        value = math.inf if text.startswith("Inf") else Fraction(text)
    except ValueError:
        return False
    return math.isclose(found, value, rel_tol=_TOLERANCE, abs_tol=1e-12)
