"""A PRISM model with properties that are not the optimal value of one MDP."""

from typing import TYPE_CHECKING, NoReturn, Unpack

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.model.model import Model
from mdpc.model.objectives import Question, TotalReward

if TYPE_CHECKING:
    from mdpc.lang.prism.lower import PrismSpec
    from mdpc.model.model import _Changes
    from mdpc.pctl.answers import Answer

_LISTED = ("states", "actions", "action_of_choice", "dynamics", "start")
_ADVICE = "this one has an answer but no policy, so it goes with `solve`, `check` and `sweep`"


class CompoundModel(Model):
    """Holds only its `origin`, which is explored when an answer is asked for. Whatever needs one
    MDP's arrays is refused."""

    origin: "PrismSpec"

    def __init__(self, origin: "PrismSpec") -> None:
        question = Question(origin.properties[0].text, "state", None, False, False)
        vars(self).update(origin=origin, objective=TotalReward(), question=question, warnings=[])

    def replace(self, **changes: "Unpack[_Changes]") -> Model:
        self.require_finite("this job")

    def require_finite(self, what: str) -> NoReturn:
        message = f"{what} needs a property that is a single P, R, T or S operator"
        raise SpecError(Diagnostic(message, self.origin.properties[0].span, (_ADVICE,)))

    def answer(
        self, mode: str | None, tolerance: float, relative: bool, **others: object
    ) -> "Answer":
        """`others` are the options of a solve that need one MDP, which are refused if set."""
        from mdpc.pctl.checker import ModelChecker

        for name, given in others.items():
            if given:
                self.require_finite(f"--{name}")
        return ModelChecker(self.origin, mode, tolerance, relative).answer(
            self.origin.properties[0]
        )

    def __getattr__(self, name: str) -> NoReturn:
        if name in _LISTED:
            self.require_finite("this job")
        raise AttributeError(name)

    def _repr_html_(self) -> str:
        from html import escape

        return f"<code>{escape(repr(self)[1:-1])}</code>"

    def __repr__(self) -> str:
        return f"<Model with the property {self.origin.properties[0].text}>"
