"""The answer to a property, the answers to a file of them, and their documents."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import TypeAlias

from mdpc.base.diagnostics import InfeasibleError, LimitError, MdpcError, SpecError
from mdpc.lang.prism.formulas import Property
from mdpc.render.blocks import Lines, Section, Table
from mdpc.render.columns import counted
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.render.encoding import Raw, Row, dumps
from mdpc.solvers.tables import bounds_at
from mdpc.solvers.vectors import Bounds, Vector
from mdpc.solvers.views.numbers import fields, for_json, for_people

Scalar: TypeAlias = Fraction | float

# The columns of a number in CSV.
_PARTS = ("value", "exact", "lower", "upper")


class Answer(Result):
    """What a property comes to in the initial state.

    Attributes:
        name: The property's name, or else its number.
        verdict: The answer to a yes-or-no property, or None.
        points: Its numbers, each a vector of one entry: one number, the two ends of a range, or two
            for each vertex of a frontier.
        error: Why there is no answer, if there is none.
    """

    def __init__(
        self,
        asked: Property,
        state_count: int,
        mode: str | None = None,
        verdict: bool | None = None,
        points: Sequence[tuple[Vector, ...]] = (),
        is_frontier: bool = False,
        error: MdpcError | None = None,
    ) -> None:
        self.name, self.text, self.span = asked.label, asked.text, asked.span
        self.state_count, self.mode, self.verdict, self.error = state_count, mode, verdict, error
        self.points, self.is_frontier = points, is_frontier

    @property
    def status(self) -> str:
        """One of "true", "false", "value", "infeasible", "inconclusive" or "error"."""
        if isinstance(self.error, InfeasibleError):
            return "infeasible"
        if self.error:
            return "inconclusive" if isinstance(self.error, LimitError) else "error"
        return "value" if self.verdict is None else str(self.verdict).lower()

    @property
    def start_value(self) -> Scalar | tuple[Scalar, ...] | list[tuple[Scalar, ...]]:
        """A bool, a number, the two ends of a range, or the vertices of a frontier."""
        if self.error:
            raise self.error
        if self.verdict is not None:
            return self.verdict
        points = [tuple(x.item(0) for x in point) for point in self.points]
        return points if self.is_frontier else points[0] if len(points[0]) > 1 else points[0][0]

    @property
    def number(self) -> Vector:
        """The answer as a vector of one entry, if it is one number."""
        if [len(point) for point in self.points] != [1]:
            raise self.error or SpecError(f"the answer to `{self.text}` is not one number")
        return self.points[0][0]

    @property
    def start_bounds(self) -> tuple[Scalar, Scalar]:
        return bounds_at(self.number, 0)

    def shown(self, digits: int = USUAL.digits) -> str:
        if not self.points:
            return self.status
        points = [", ".join(for_people(x, digits)[0] for x in point) for point in self.points]
        if self.is_frontier:
            return ", ".join(f"({point})" for point in points)
        return f"[{points[0]}]" if len(self.points[0]) > 1 else points[0]

    def members(self) -> dict[str, object]:
        """As JSON. A vertex has the second objective as its `total`, as `--frontier` has."""
        found: dict[str, object] = {"mode": self.mode, "property": self.text}
        texts = [[for_json(x)[0] for x in point] for point in self.points]
        if self.error:
            return found | {"error": str(self.error)}
        if self.is_frontier:
            vertices = (f'{{"start_value": {x}, "total": {y}}}' for x, y in texts)
            return found | {"frontier": Raw(f"[{', '.join(vertices)}]")}
        if self.verdict is not None:
            return found | {"start_value": {"value": self.verdict}}
        if len(texts[0]) > 1:
            return found | {"range": Raw(f"[{', '.join(texts[0])}]")}
        return found | {"start_value": Raw(texts[0][0])}

    def document(self, detail: Detail = USUAL) -> Document:
        return AnswerDocument(self, detail)

    def __repr__(self) -> str:
        return f"<Answer: {self.text} is {self.shown()}>"


class Answers(Result, list[Answer]):
    """An `Answer` for each property. It is true if the `verdict` is "pass"."""

    @property
    def verdict(self) -> str:
        found = {answer.status for answer in self}
        if "error" in found:
            return "error"
        if found & {"false", "infeasible"}:
            return "fail"
        return "inconclusive" if "inconclusive" in found else "pass"

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def document(self, detail: Detail = USUAL) -> Document:
        return AnswersDocument(self, detail)


class AnswerDocument(Document):
    def __init__(self, answer: Answer, detail: Detail) -> None:
        self._answer, self._digits = answer, detail.digits

    def sections(self) -> Iterator[Section]:
        answer = self._answer
        what = "frontier" if answer.is_frontier else "start value"
        line = f"{what}: {answer.shown(self._digits)}"
        match answer.points:
            case [(Bounds() as number,)] if number.lower[0] != number.upper[0]:
                line += f", between {float(number.lower[0])!r} and {float(number.upper[0])!r}"
        method = "exact" if answer.mode == "exact" else "numeric, with proved bounds"
        yield Section(
            [
                Lines([f"{counted(answer.state_count, 'state')}, {answer.text}", method]),
                Lines([line]),
            ]
        )

    def data(self) -> Mapping[str, object]:
        return self._answer.members() | {"state_count": self._answer.state_count}

    def rows(self) -> Iterator[Row]:
        return AnswersDocument(Answers([self._answer]), USUAL).rows()


class AnswersDocument(Document):
    def __init__(self, answers: Answers, detail: Detail) -> None:
        self._answers, self._digits = answers, detail.digits

    def sections(self) -> Iterator[Section]:
        answers, counts = self._answers, Counter(x.status for x in self._answers)
        rows = [[x.name, x.text, x.shown(self._digits)] for x in answers]
        answered = sum(x.error is None for x in answers)
        tally = [f"{answered} of {len(answers)} answered"]
        tally += [f"{counts[x]} {x}" for x in ("false", "infeasible", "inconclusive") if counts[x]]
        tally += [f"{counts['error']} refused"] * bool(counts["error"])
        yield Section([Table([["", "property", "answer"], *rows], below=[", ".join(tally)])])

    def data(self) -> Mapping[str, object]:
        return {"verdict": self._answers.verdict, "properties": map(_json, self._answers)}

    def rows(self) -> Iterator[Row]:
        """A row for each number, so a range has two and a frontier has two for each vertex."""
        yield "name", "property", "status", "mode", *(f"start_{part}" for part in _PARTS)
        for answer in self._answers:
            numbers = [fields(x) for point in answer.points for x in point]
            if not numbers:
                numbers = [{} if answer.error else {"value": [answer.status]}]
            for parts in numbers:
                texts = (Raw(parts.get(part, [""])[0]) for part in _PARTS)
                yield answer.name, answer.text, answer.status, answer.mode or "", *texts

    def columns(self) -> Mapping[str, object]:
        return {
            "name": [x.name for x in self._answers],
            "property": [x.text for x in self._answers],
            "status": [x.status for x in self._answers],
            "start_value": [None if x.error else x.start_value for x in self._answers],
        }


def _json(answer: Answer) -> Raw:
    place = {"name": answer.name, "file": answer.span.source.name, "line": answer.span.line}
    members = place | {"status": answer.status} | answer.members()
    texts = (f'"{key}": {x if isinstance(x, Raw) else dumps(x)}' for key, x in members.items())
    return Raw(f"{{{', '.join(texts)}}}")
