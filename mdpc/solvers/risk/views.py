"""The law of the return as a document."""

from collections.abc import Iterator, Mapping
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial
from json import loads

from flint import fmpq

from mdpc.render.blocks import Figure, Picture, Section, Table
from mdpc.render.document import Document, Focus, require_matplotlib
from mdpc.render.encoding import Raw, Row
from mdpc.render.numbers import rounded
from mdpc.solvers.risk.returns import Returns, Statistic
from mdpc.solvers.vectors import Bounds, Vector
from mdpc.solvers.views.numbers import fields, for_json, for_people

# The statistics that are shown, with their shares in percent.
_SHOWN: dict[Statistic, tuple[int, ...]] = {"quantile": (5, 25, 50, 75, 95), "cvar": (1, 5, 25)}
COLUMNS = (
    "return_mean",
    "return_variance",
    *(f"{name}_{percent / 100}" for name, percents in _SHOWN.items() for percent in percents),
)


def statistics(returns: Returns) -> dict[str, Vector]:
    """By the names in `COLUMNS`."""
    found = [returns.statistic("mean"), returns.statistic("variance")]
    found += [returns.statistic(name, fmpq(x, 100)) for name in _SHOWN for x in _SHOWN[name]]
    return dict(zip(COLUMNS, found, strict=True))


def as_tree(numbers: Mapping[str, object]) -> dict[str, object]:
    """From the names in `COLUMNS` to the members of JSON."""
    tree = {name: numbers[f"return_{name}"] for name in ("mean", "variance")}
    for name, percents in _SHOWN.items():
        tree[name] = {str(x / 100): numbers[f"{name}_{x / 100}"] for x in percents}
    return tree


def csv_cells(returns: Returns) -> dict[str, str]:
    """Each statistic, with its bounds or its exact form."""
    return {
        f"{name}_{part}".removesuffix("_value"): texts[0]
        for name, vector in statistics(returns).items()
        for part, texts in fields(vector).items()
    }


class ReturnsDocument(Document):
    kinds = ("returns",)

    def __init__(self, returns: Returns, digits: int) -> None:
        self._returns, self._digits = returns, digits

    def sections(self) -> Iterator[Section]:
        labels = ["mean", "variance", *(f"{x}% quantile" for x in _SHOWN["quantile"])]
        labels += [f"CVaR, worst {x}%" for x in _SHOWN["cvar"]]
        rows = [[f"total {self._returns.model.objective.noun}", "from the start"]]
        for label, vector in zip(labels, statistics(self._returns).values(), strict=True):
            rows.append([label, *self._cells(vector)])
        yield Section([Table(rows)])

    def _cells(self, vector: Vector) -> list[str]:
        """The number, and its bounds where they are too far apart to go without saying."""
        if isinstance(vector, Bounds):
            value, lower, upper = (float(x[0]) for x in (vector.floats, vector.lower, vector.upper))
            if upper - lower > 10.0 ** (1 - self._digits) * min(abs(lower), abs(upper)):
                down, up = (Context(self._digits, way) for way in (ROUND_FLOOR, ROUND_CEILING))
                ends = f"{down.create_decimal(lower):g} and {up.create_decimal(upper):g}"
                return [f"≈ {rounded(value, self._digits)}", f"between {ends}"]
        return for_people(vector, self._digits)

    def html_sections(self) -> Iterator[Section]:
        yield Section([Figure(partial(self.picture, None, Focus()), "the law of the return")])
        yield from self.sections()

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        require_matplotlib()
        from mdpc.solvers.risk.plots import law_of_the_return

        return law_of_the_return(self._returns)

    def data(self) -> Mapping[str, object]:
        numbers = {name: loads(for_json(x)[0]) for name, x in statistics(self._returns).items()}
        return {"returns": as_tree(numbers)}

    def rows(self) -> Iterator[Row]:
        cells = csv_cells(self._returns)
        yield list(cells)
        yield list(map(Raw, cells.values()))

    def columns(self) -> Mapping[str, object]:
        return {name: vector.floats for name, vector in statistics(self._returns).items()}
