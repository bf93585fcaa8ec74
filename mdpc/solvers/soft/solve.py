"""Solutions under `entropy`: the soft optimum, and the value of a given policy.

V includes the entropy of the present step and Q does not, as in soft actor-critic. The soft
optimum's `evaluated` is its softmax policy.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.base.numbers.numerals import EPSILON, to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.solvers.average_reward import AverageSolution
from mdpc.solvers.certify.average_reward import bound_bias
from mdpc.solvers.finite_horizon import BackwardInduction, StepValues
from mdpc.solvers.float_model import LARGEST_VALUE, FloatModel, largest_magnitude
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.request import Request
from mdpc.solvers.soft.backups import SoftBackup, softmax_policy, with_entropy_paid
from mdpc.solvers.soft.newton import SoftNewton
from mdpc.solvers.solution import HorizonSolution, Solution
from mdpc.solvers.solve import SOLVERS, Problem
from mdpc.solvers.vectors import Bounds, Vector

_EXTREME_TEMPERATURE = 1e200


def solve_soft(problem: Problem, mode: str | None) -> Solution:
    """`mode` is the one that the user asked for."""
    model, policy, request, step, _ = problem
    objective, plain_solver = model.objective, SOLVERS[type(model.objective)]
    policies = [Policy.uniform(model.graph)] if policy is None else policy
    if not any(x.mixes for x in ([policies] if isinstance(policies, Policy) else policies)):
        return plain_solver(problem)
    if request.is_thrifty:
        raise LimitError("with `entropy` the values are not fractions")
    if mode == "exact":
        objective.refuse_entropy("the exact mode, which has only fractions,")
    if not 1 / _EXTREME_TEMPERATURE < to_float(objective.temperature) < _EXTREME_TEMPERATURE:
        raise LimitError("the weight of entropy is too small or too large for floats")
    request = request._replace(mode="numeric", is_rational=False)
    if objective.horizon is not None:
        return SoftHorizonSolution(model, policy, _SoftInduction(model, policy, request), step)
    if (given := problem.stationary_policy()) is None:
        with np.errstate(all="ignore"):
            return _optimum(problem._replace(request=request))
    dynamics = with_entropy_paid(model.dynamics, given, objective.temperature)
    solution = plain_solver(
        problem._replace(model=model.replace(dynamics=dynamics), request=request)
    )
    # Q is yet to be computed, and takes the rewards without this step's bonus.
    solution.model = model
    return solution


def _optimum(problem: Problem) -> Solution:
    model, _, request, _, hint = problem
    objective, temperature = model.objective, to_float(model.objective.temperature)
    floats = FloatModel.of(model.dynamics, current_value(objective.discount))
    newton = SoftNewton(floats, temperature, request.accuracy)
    if objective.is_per_step:
        values = _gain(model, newton, request)
    elif objective.may_diverge:
        values = _total(model, newton, request)
    elif (discounted := newton.bound_discounted(hint)) is None:
        raise request.out_of_reach()
    else:
        values = discounted
    guide = values.lower if objective.may_diverge else newton.values[:-1]
    policy = softmax_policy(floats, temperature, guide)

    def bias() -> Vector | None:
        paid = with_entropy_paid(model.dynamics, policy, objective.temperature)
        return bound_bias(paid.under(policy), request.accuracy.tolerance)

    solution = (
        AverageSolution(model, values, policy, bias)
        if objective.is_per_step
        else Solution(model, values, policy)
    )
    solution.is_soft_optimum = True
    return solution


def _gain(model: Model, newton: SoftNewton, request: Request) -> Bounds:
    graph = model.graph
    if graph.has_end() or graph.is_terminal().any():
        model.objective.refuse_entropy("`average reward` in a model whose episodes can end")
    if (gain := newton.bound_gain()) is None:
        raise request.out_of_reach(
            "with `entropy`, the best average reward must be the same from every state, and it "
            "differs or floats cannot hold enough digits for it"
        )
    return gain


def _total(model: Model, newton: SoftNewton, request: Request) -> Bounds:
    structure = Structure(model.graph)
    every, advice = structure.every_choice(), "give a discount below 1, or a horizon"
    can_end = structure.attract(model.graph.is_terminal(), every, or_end=True).reached
    if not can_end.all():
        state = model.states.name(int(np.argmin(can_end)))
        message = f"`entropy` at discount 1 needs episodes that can end, and none does from {state}"
        raise SpecError(Diagnostic(message, notes=(advice,)))
    if (values := newton.bound_total()) is not None:
        return values
    if not structure.end_components(every).inside.any():
        raise request.out_of_reach()
    message = (
        "no finite values could be proved: at discount 1 a policy can go on for ever here, and "
        "with `entropy` it must lose more by that than it gains"
    )
    raise LimitError(Diagnostic(message, notes=(advice + ", or a smaller weight of entropy",)))


class _SoftInduction(BackwardInduction):
    """Backward induction in floats. The soft operator does not widen an error, so the roundings of
    the steps just add up."""

    # Entropy pays, whatever the sign of the rewards.
    _sign = 0

    @cached_property
    def floats(self) -> FloatModel:
        return FloatModel.of(self._model.dynamics, self._discount)

    def __init__(
        self, model: Model, policy: Policy | Sequence[Policy] | None, request: Request
    ) -> None:
        super().__init__(model, None, request)
        self._policy, self._temperature = policy, model.objective.temperature

    def _in_one_pass(self, step: int) -> None:
        return None

    def _back(self, values: Vector, known: int, step: int) -> Vector:
        assert isinstance(values, Bounds)
        if (policy := self._policy) is None:
            return self._optimally_back(values, known - step)
        is_stationary = isinstance(policy, Policy)
        for each in [policy] if isinstance(policy, Policy) else reversed(policy[step:known]):
            chain = with_entropy_paid(self._dynamics, each, self._temperature).under(each)
            values = values.stepped_back(
                chain, self._discount, known - step if is_stationary else 1
            )
        return values

    def _optimally_back(self, later: Bounds, steps: int) -> Bounds:
        if not steps:
            return later
        model, acts = self.floats, ~self.floats.graph.is_terminal()
        values, backup = np.append(later.floats, 0), SoftBackup.empty(model)
        distance = max((later.upper - later.floats).max(), (later.floats - later.lower).max())
        for done in range(steps):
            residual, error, _ = backup.fill(model, to_float(self._temperature), values)
            values[:-1] += residual
            values[:-1] *= acts
            if not (size := largest_magnitude(values)) < LARGEST_VALUE:
                raise self.request.out_of_reach()
            distance = (model.discount * distance + error.max() + EPSILON * size) * (
                1 + 4 * EPSILON
            )
            progress.report("solving", done / steps)
        return Bounds.around(values[:-1], acts * distance)


class SoftHorizonSolution(HorizonSolution):
    """Each step of the optimum has its own softmax policy."""

    def __init__(
        self,
        model: Model,
        policy: Policy | Sequence[Policy] | None,
        induction: _SoftInduction,
        step: int,
        found: StepValues | None = None,
    ) -> None:
        super().__init__(model, policy, induction, step, found)
        self.is_soft_optimum = policy is None
        if policy is None and step < induction.horizon:
            temperature = to_float(model.objective.temperature)
            self.evaluated = softmax_policy(induction.floats, temperature, self._later.floats)
