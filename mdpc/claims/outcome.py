"""The verdict on one claim, and how it reads."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from mdpc.base.diagnostics import Span
from mdpc.base.numbers.numerals import show_exactly
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.claims.oracle import Candidates
from mdpc.lang.mdp.types import ACTION, Type

if TYPE_CHECKING:
    pass

Verdict = Literal["holds", "fails", "inconclusive"]
NO_STATE = "no state matches the `where`, so the claim says nothing"
NO_QUERY = "no case that it ranges over comes to V, Q or `best`, so the claim says nothing"


class Outcome(NamedTuple):
    """The verdict on one claim, which is true if the claim holds.

    `sides` pairs the text of each side of a comparison with its value. `where` is the state or the
    parameter values at which the claim fails or cannot be decided.
    """

    span: Span
    verdict: Verdict
    sides: tuple[tuple[str, str], ...] = ()
    where: str | None = None
    reason: str | None = None

    @property
    def holds(self) -> bool:
        return self.verdict == "holds"

    @property
    def is_vacuous(self) -> bool:
        """Whether the claim is inconclusive because its quantifier ranges over nothing."""
        return self.reason in (NO_STATE, NO_QUERY)

    def __bool__(self) -> bool:
        return self.holds

    @property
    def details(self) -> list[str]:
        place = "counterexample:" if self.verdict == "fails" else "at"
        return [
            *([f"{place} {self.where}"] if self.where else []),
            *(
                f"{text} {value}" if value.startswith("≈") else f"{text} is {value}"
                for text, value in self.sides
                if text != value
            ),
            *([self.reason] if self.reason else []),
        ]

    def __str__(self) -> str:
        heading = f"{self.span}: {self.verdict}: {' '.join(self.span.text.split())}"
        return "\n    ".join([heading, *self.details])


def spell(value: Any, kind: Type, action_name: Callable[[Any], str]) -> str:
    """The value of one side of a claim, as text."""
    if kind.is_numeric:
        number = current_value(value)
        if isinstance(number, Real) and number.is_unknown:
            return f"between {float(number.ball.lower())!r} and {float(number.ball.upper())!r}"
        return show_exactly(number)
    if kind == ACTION:
        return action_name(value)
    if kind.item == ACTION and kind.kind == "set":
        members: Iterable[Any] = value.members() if isinstance(value, Candidates) else value
        names = "{" + ", ".join(map(action_name, sorted(members))) + "}"
        return f"some of {names}" if isinstance(value, Candidates) else names
    return kind.spell(value)
