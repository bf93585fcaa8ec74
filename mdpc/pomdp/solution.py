"""PomdpSolution: a controller, and its value or the optimum from the start."""

from collections.abc import Mapping
from fractions import Fraction
from functools import cached_property
from typing import NoReturn, Self

from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.numerals import brief
from mdpc.model.model import Model
from mdpc.pomdp.beliefs import BayesFilter, History, NamedBelief
from mdpc.pomdp.controller import Controller
from mdpc.pomdp.reduction import Pomdp
from mdpc.render.document import USUAL, Detail, Document
from mdpc.solvers.request import Mode
from mdpc.solvers.solution import Solution
from mdpc.solvers.vectors import Exact, Vector


class PomdpSolution(Solution):
    """The best policy that sees only observations, or a given controller.

    Values belong to beliefs here, so all that goes by state, such as `V` and `policy`, is refused.
    `start_value` is exact, or the middle of `start_bounds`. `controller` is worth at least `lower`,
    or under `minimize cost` costs at most `upper`.
    """

    is_by_state = False

    def __init__(
        self,
        model: Model,
        start: Vector,
        controller: Controller,
        *,
        fully_observed: Vector | None,
        time_limit: float | None = None,
        is_within_tolerance: bool = True,
    ) -> None:
        self.model, self.start, self.controller = model, start, controller
        self.fully_observed, self.time_limit = fully_observed, time_limit
        self.is_within_tolerance, self.evaluated = is_within_tolerance, None
        self.measure_totals, self.notes = {}, []
        if not is_within_tolerance:
            self.notes.append(
                f"the bounds are wider than the tolerance, with a time limit of {time_limit:g} s; "
                "--time-limit SECONDS allows more"
            )
        if model.measures:
            self.notes.append("measures are not totalled where the state is hidden")

    @property
    def mode(self) -> Mode:
        return "exact" if isinstance(self.start, Exact) else "numeric"

    @property
    def lower(self) -> Fraction | float:
        return self.start_bounds[0]

    @property
    def upper(self) -> Fraction | float:
        return self.start_bounds[1]

    @property
    def fully_observed_value(self) -> Fraction | float | None:
        """The optimum if the state were seen. None for a given controller."""
        return None if self.fully_observed is None else self.reported(self.fully_observed).item(0)

    @cached_property
    def filter(self) -> BayesFilter:
        return BayesFilter(self.model)

    def belief(self, history: History = ()) -> NamedBelief:
        """The probability of each hidden state after `[(action, observation), …]`.

        Where the first observation can differ, the history begins with `(None, observation)`.
        """
        return self.filter.named(self.filter.along(history))

    def value(self, belief: Mapping[object, object]) -> tuple[Fraction | float, Fraction | float]:
        """Bounds on the optimum from a belief, which are equal if it is exact.

        This solves again, with the same time limit. With a horizon, all its steps are still to go.
        """
        from mdpc.pomdp.solve import solve_pomdp

        model = self.filter.starting_from(self.filter.read(belief, Pomdp.of(self.model).merged))
        return solve_pomdp(model, time_limit=self.time_limit).start_bounds

    def _refuse(self, what: str) -> NoReturn:
        self.model.refuse_hidden_state(what)
        raise SpecError(f"a controller has a value only from the start, and so not {what}")

    def __getattr__(self, name: str) -> NoReturn:
        if name in ("values", "_later", "_find_choices"):
            self._refuse("a value or an action for each state")
        raise AttributeError(name)

    def policy_to_analyse(self, what: str) -> NoReturn:
        self._refuse(f"the {what}")

    def analysed(self, **wanted: bool) -> Self:
        for name in filter(wanted.get, wanted):
            self._refuse(f"--{name}")
        return self

    def __getstate__(self) -> dict[str, object]:
        return {name: x for name, x in vars(self).items() if name != "filter"}

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.pomdp.views import PomdpDocument

        return PomdpDocument(self, detail)

    def __repr__(self) -> str:
        value = brief(self.start_value) if self.mode == "exact" else f"{self.lower} to {self.upper}"
        return f"<PomdpSolution: {len(self.controller.nodes):,} nodes, start value {value}>"
