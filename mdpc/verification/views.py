"""A Verdict as a document."""

from collections.abc import Iterator, Mapping
from functools import partial
from textwrap import wrap

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.render.blocks import Block, Figure, Lines, Picture, Remark, Section
from mdpc.render.document import Focus
from mdpc.render.encoding import Row
from mdpc.render.frames import choice_rows, keyed
from mdpc.solvers.views.document import ReportDocument
from mdpc.verification.verdict import Verdict

_wrapped = partial(
    wrap, width=100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)


class VerdictDocument(ReportDocument):
    json_layout = "indented"
    kinds = ("errors", "report")

    def __init__(self, verdict: Verdict) -> None:
        self._verdict, self._comparison = verdict, verdict.comparison
        self.exact = None if self._comparison is None else self._comparison.answer

    def sections(self) -> Iterator[Section]:
        verdict = self._verdict
        paragraphs = [
            _wrapped(f"{verdict.verdict.upper()}: {verdict.summary}"),
            [f"  {line}".rstrip() for line in verdict.evidence],
            *(_wrapped(f"[{found.id}] {found.message}") for found in verdict.diagnoses),
            [line for note in verdict.notes for line in _wrapped(f"note: {note}")],
        ]
        yield Section([Lines(lines) for lines in paragraphs])

    def html_sections(self) -> Iterator[Section]:
        return (Section(section.blocks) for section in self.findings(Focus()))

    def findings(self, focus: Focus) -> Iterator[Section]:
        from mdpc.render.markup import badge, tag

        verdict = self._verdict
        blocks: list[Block] = [
            tag("p", badge(verdict.verdict), " ", verdict.summary),
            Lines(verdict.evidence),
            *(tag("p", tag("code", found.id), " ", found.message) for found in verdict.diagnoses),
            *map(Remark, verdict.notes),
        ]
        if self._comparison is not None:
            blocks.append(Figure(partial(self.picture, None, focus), "the map of errors"))
        yield Section(blocks, "Verdict")

    def picture(self, kind: str | None, focus: Focus) -> Picture:
        from mdpc.solvers.views.pictures import error_picture

        if self._comparison is None:
            note = (
                "a map of errors needs a table or a policy that was compared state by state; a "
                "policy by observation is judged only by its value from the start"
            )
            raise SpecError(Diagnostic("this verdict has no picture", notes=(note,)))
        return error_picture(self._comparison, focus)

    def data(self) -> Mapping[str, object]:
        return self._verdict.to_json()

    def rows(self) -> Iterator[Row]:
        verdict = self._verdict
        yield "verdict", "max_error", "regret", "diagnosis", "message"
        for name, message in verdict.diagnoses or [("", verdict.summary)]:
            yield verdict.verdict, verdict.max_error, verdict.regret, name, message

    def columns(self) -> Mapping[str, object]:
        """A row for each entry of the table that was judged, or else for each diagnosis."""
        if self._comparison is None:
            names, messages = np.array(self._verdict.diagnoses, object).reshape(-1, 2).T
            return {"id": names, "message": messages}
        answer, table, per_action = self._comparison
        model, (positions, choices) = answer.model, choice_rows(answer.model)
        if per_action:
            positions, at = positions[choices >= 0], choices[choices >= 0]
        else:
            positions = at = model.states.order[~model.graph.is_terminal()[model.states.order]]
        given = model.objective.sign * table[at]
        exact = (answer.Q if per_action else answer.V).vector.floats[at]
        error = np.subtract(given, exact, out=np.zeros(len(at)), where=given != exact)
        own = {"agent": given, "exact": exact, "error": error}
        return keyed(model, positions, at if per_action else None, own)
