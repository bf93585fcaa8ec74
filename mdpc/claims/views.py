"""The outcomes of claims as a document."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from mdpc.claims.outcome import Outcome
from mdpc.render.blocks import Lines, Section
from mdpc.render.columns import counted
from mdpc.render.document import Document
from mdpc.render.encoding import Row


class ClaimsDocument(Document):
    """`name` is the spec's, and `description` its model's. `errors` are those of specs that did
    not compile."""

    json_layout = "indented"

    def __init__(
        self,
        outcomes: Sequence[Outcome],
        name: str = "",
        description: str = "",
        errors: Sequence[str] = (),
    ) -> None:
        self._outcomes, self._errors = outcomes, errors
        self._name, self._description = name, description
        self._counts = Counter(outcome.verdict for outcome in outcomes)

    @property
    def verdict(self) -> str:
        counts = self._counts
        return "fail" if counts["fails"] else "inconclusive" if counts["inconclusive"] else "pass"

    def sections(self) -> Iterator[Section]:
        counts, outcomes = self._counts, self._outcomes
        tally = [f"{counts['holds']} of {counted(len(outcomes), 'claim')} proved"]
        tally += [f"{counts['fails']} false"] * bool(counts["fails"])
        tally += [f"{counts['inconclusive']} inconclusive"] * bool(counts["inconclusive"])
        if not outcomes:
            tally = [f"compiles to {self._description}; it has no claims"]
        unproved = (str(outcome) for outcome in outcomes if not outcome.holds)
        yield Section([Lines([*unproved, f"{self._name}: {', '.join(tally)}"])])

    def html_sections(self) -> Iterator[Section]:
        from mdpc.render.markup import badge, joined, remark, table, tag

        rows = [
            [
                x.span.line,
                joined([tag("code", x.span.text), None if x else remark("; ".join(x.details))]),
                badge(x.verdict),
            ]
            for x in self._outcomes
        ]
        yield Section([table(["line", "claim", "verdict"], rows)])

    def data(self) -> Mapping[str, object]:
        claims = [
            {
                "file": outcome.span.source.name,
                "line": outcome.span.line,
                "claim": outcome.span.text,
                "verdict": outcome.verdict,
                "sides": [{"text": text, "value": value} for text, value in outcome.sides],
                "where": outcome.where,
                "reason": outcome.reason,
            }
            for outcome in self._outcomes
        ]
        verdict = "error" if self._errors else self.verdict
        return {"verdict": verdict, "claims": claims, "errors": self._errors}

    def rows(self) -> Iterator[Row]:
        yield "file", "line", "claim", "verdict", "details"
        for x in self._outcomes:
            yield x.span.source.name, x.span.line, x.span.text, x.verdict, "; ".join(x.details)
