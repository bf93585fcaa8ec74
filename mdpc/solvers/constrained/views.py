"""A Frontier as a document."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise

from mdpc.render.blocks import Figure, Lines, Picture, Section, Table
from mdpc.render.captions import describe
from mdpc.render.document import Detail, Document, Focus, require_matplotlib
from mdpc.render.encoding import Raw, Row
from mdpc.render.numbers import rounded
from mdpc.solvers.constrained.frontier import Frontier
from mdpc.solvers.views.numbers import fields, for_json, for_people

_SLOPE_DIGITS = 4


class FrontierDocument(Document):
    kinds = ("curves",)

    def __init__(self, frontier: Frontier, detail: Detail) -> None:
        self._frontier, self._digits = frontier, detail.digits
        self._points = list(zip(frontier.totals, frontier.values, strict=True))

    def sections(self) -> Iterator[Section]:
        frontier, model = self._frontier, self._frontier.model
        slopes = [
            rounded(float((b.value - a.value) / (b.total - a.total)), _SLOPE_DIGITS)
            for a, b in pairwise(frontier.vertices)
        ]
        rows = [[f"total({frontier.measure})", f"start {model.value_noun}", "slope to here"]]
        for point, slope in zip(self._points, ["", *slopes], strict=True):
            rows.append([*(for_people(x, self._digits)[0] for x in point), slope])
        heading = Lines([describe(model), f"the vertices of the frontier, {frontier.mode}"])
        yield Section([heading, Table(rows, below=[f"note: {x}" for x in frontier.notes])])

    def html_sections(self) -> Iterator[Section]:
        yield Section([Figure(partial(self.picture, None, Focus()), "the picture")])
        yield from self.sections()

    def notes(self) -> Sequence[str]:
        return self._frontier.notes

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        require_matplotlib()
        from mdpc.solvers.constrained.plots import frontier_curve

        return frontier_curve(self._frontier)

    def data(self) -> Mapping[str, object]:
        frontier = self._frontier
        return {
            "mode": frontier.mode,
            "objective": frontier.model.objective.noun,
            "measure": frontier.measure,
            "notes": frontier.notes,
            "frontier": (
                Raw(f'{{"total": {for_json(total)[0]}, "start_value": {for_json(value)[0]}}}')
                for total, value in self._points
            ),
        }

    def rows(self) -> Iterator[Row]:
        parts = list(fields(self._points[0][0]))
        yield [f"{name}_{part}" for name in ("total", "start") for part in parts]
        for point in self._points:
            yield [Raw(texts[0]) for vector in point for texts in fields(vector).values()]

    def columns(self) -> Mapping[str, object]:
        totals, values = zip(*self._frontier.vertices, strict=True)
        return {"total_value": list(map(float, totals)), "start_value": list(map(float, values))}
