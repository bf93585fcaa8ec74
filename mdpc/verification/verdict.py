"""What a check concludes: pass, fail or inconclusive, with its evidence and the likely causes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from mdpc.base.numbers.numerals import json_float
from mdpc.render.document import USUAL, Detail, Document, Result

if TYPE_CHECKING:
    from mdpc.solvers.comparison import Comparison

Outcome = Literal["pass", "fail", "inconclusive"]

_EXIT_CODES: dict[Outcome, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


class Diagnosis(NamedTuple):
    """A known mistake that fits the evidence. The message says why, and how to fix it."""

    id: str
    message: str


@dataclass(frozen=True, repr=False)
class Verdict(Result):
    """True only if it passed, so `assert verdict` means what it says."""

    verdict: Outcome
    summary: str
    """One line, without the outcome: what was compared, and how it came out."""
    evidence: tuple[str, ...] = ()
    """Lines that are printed as they are, so they may hold aligned columns."""
    diagnoses: tuple[Diagnosis, ...] = ()
    """The likeliest first."""
    notes: tuple[str, ...] = ()
    """What the check assumed, or could not see."""
    max_error: float | None = None
    regret: float | None = None
    comparison: "Comparison | None" = field(default=None, compare=False)
    """What was judged beside the exact answer, for pictures. It stays in this process."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "comparison": None}

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.verdict]

    def to_json(self) -> dict[str, object]:
        return {
            "verdict": self.verdict,
            "summary": self.summary,
            "max_error": _json_number(self.max_error),
            "regret": _json_number(self.regret),
            "diagnoses": [diagnosis._asdict() for diagnosis in self.diagnoses],
            "evidence": list(self.evidence),
            "notes": list(self.notes),
        }

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.verification.views import VerdictDocument

        return VerdictDocument(self)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.document().text().rstrip("\n")

    __repr__ = __str__


def _json_number(number: float | None) -> float | str | None:
    return None if number is None else json_float(number)
