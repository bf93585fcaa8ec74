"""A model with real variables or real actions, which has no list of states to explore."""

from typing import TYPE_CHECKING, NoReturn, Unpack

from mdpc.base.diagnostics import Diagnostic, Span, SpecError
from mdpc.model.model import Model

if TYPE_CHECKING:
    from mdpc.model.model import _Changes

_LISTED = ("states", "actions", "action_of_choice", "dynamics", "start")
_ADVICE = (
    "real variables go with `solve`, `check`, `explain`, `simulate`, `show`, `verify` on "
    "functions, and Gymnasium environments"
)


class ContinuousModel(Model):
    """Only an objective and the compiled spec, its `origin`, from which `mdpc.control` works.

    Whatever needs a finite model's arrays is refused, with a pointer to `real_span`.
    """

    is_continuous = True
    real_span: Span

    def __init__(self, real_span: Span, **fields: "Unpack[_Changes]") -> None:
        vars(self).update(fields, real_span=real_span)

    def replace(self, **changes: "Unpack[_Changes]") -> Model:
        return ContinuousModel(**{**vars(self), **changes})

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon

    def require_finite(self, what: str) -> NoReturn:
        message = f"{what} needs finitely many states and actions, but this is real"
        raise SpecError(Diagnostic(message, self.real_span, (_ADVICE,)))

    def __getattr__(self, name: str) -> NoReturn:
        if name in _LISTED:
            self.require_finite("this job")
        raise AttributeError(name)

    def _repr_html_(self) -> str:
        return f"<code>{repr(self)[1:-1]}</code>"

    def __repr__(self) -> str:
        return "<Model with real variables>"
