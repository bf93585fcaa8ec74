"""The best policy by observation: exactly where that is in reach, and otherwise between bounds."""

import math
from functools import partial
from time import thread_time
from typing import TYPE_CHECKING

import numpy as np

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.pomdp.belief_mdp import solve_exactly
from mdpc.pomdp.controller import Controller, Node, controlled_chain
from mdpc.pomdp.reduction import Pomdp
from mdpc.pomdp.solution import PomdpSolution
from mdpc.solvers.request import DEFAULT_TOLERANCE, Request
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds, Exact, Vector

if TYPE_CHECKING:
    from mdpc.pomdp.bounds import Plan
    from mdpc.pomdp.search import Search

# What is spent on an exact answer that nobody asked for: without pruning, and with it.
_FEW_PRODUCTS, _FEW_BELIEFS = 30_000, 200
# The search takes this share of the time, and leaves the rest for the controller's certificate.
_SHARE_FOR_SEARCH = 0.85


def solve_pomdp(
    model: Model,
    *,
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
    time_limit: float | None = None,
) -> PomdpSolution:
    """The optimum over policies that see only observations, as far as `time_limit` allows."""
    began, seconds = thread_time(), limits.POMDP_SECONDS if time_limit is None else time_limit
    if not seconds > 0:
        raise SpecError(f"the time limit must be a positive number of seconds, but is {seconds}")
    request = _checked_request(model, mode, tolerance, relative, step)
    pomdp = Pomdp.of(model)
    floor, ceiling, seen = _fully_observed_bounds(pomdp, mode)
    result = partial(PomdpSolution, model, fully_observed=seen, time_limit=seconds)
    end, may_be_exact = began + seconds, mode != "numeric" and pomdp.mdp.is_rational
    if may_be_exact and (
        found := solve_exactly(
            pomdp, None, _FEW_BELIEFS * (25 if model.horizon else 1), _FEW_PRODUCTS, end
        )
    ):
        return result(*found)
    if (pomdp.first_observation < 0).all():
        return result(Bounds.of(Numbers.of([0])), Controller({}, []))
    from mdpc.pomdp.search import Search

    search = Search(pomdp, floor, ceiling, seconds)
    end += search.compiling_seconds
    last = end - (1 - _SHARE_FOR_SEARCH) * min(seconds, 100)

    def allowed(lower: float, upper: float) -> float:
        size = max(abs(lower), abs(upper), 1e-3 * float(np.abs(ceiling).max()) or search.scale)
        return max(tolerance * (size if request.accuracy.relative else 1), 1e-290)

    while True:
        lower, upper = search.bounds()
        if upper - lower <= 0.8 * allowed(lower, upper) or thread_time() >= last:
            break
        low, high = sorted(model.objective.sign * x for x in (lower, upper))
        progress.report(f"between {low:.5g} and {high:.5g}", 1 - (end - thread_time()) / seconds)
        search.step(allowed(lower, upper), last)
    if may_be_exact and (mode == "exact" or thread_time() < last):
        budgets = (math.inf, math.inf) if mode else (_FEW_BELIEFS, _FEW_PRODUCTS * 3)
        if found := solve_exactly(pomdp, partial(search.useful_actions, end=last), *budgets, last):
            return result(*found)
    plan = search.plan(0.1 * allowed(lower, upper))
    controller = _controller_of(pomdp, search, plan).minimized()
    accuracy = max(0.05 * allowed(lower, upper), 1e-3 * (upper - lower), 1e-11 * search.scale)
    chain = controlled_chain(pomdp, controller)
    worth = solve_model(chain, mode="numeric", tolerance=accuracy, relative=False).start
    lower, upper = enclosed(worth).lower[0], min(search.bounds()[1], enclosed(seen).upper[0])
    if mode == "exact":
        low, high = sorted(model.objective.sign * x for x in (lower, upper))
        message = f"no controller was proved optimal in {seconds:g} s, so there is no exact value"
        notes = (f"it is between {low:.9g} and {high:.9g}", "leave out --exact to get the bounds")
        raise LimitError(Diagnostic(message, notes=notes))
    bounds = Bounds.between(np.array([lower]), np.array([upper]))
    return result(bounds, controller, is_within_tolerance=upper - lower <= allowed(lower, upper))


def evaluate_controller(
    model: Model,
    controller: Controller,
    *,
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
    step: int = 0,
) -> PomdpSolution:
    """A given controller's value from the start."""
    if not model.has_observe:
        raise SpecError("a controller reads observations, and this model has no `observe`")
    model.objective.refuse_entropy("a controller")
    if model.objective.is_per_step:
        raise SpecError("a controller does not go with `average reward`")
    if step or (model.question is not None and model.question.threshold):
        raise SpecError("a controller has a value only from the start: no step, and no threshold")
    chain = controlled_chain(Pomdp.of(model), controller)
    worth = solve_model(chain, mode=mode, tolerance=tolerance, relative=relative).start
    return PomdpSolution(model, worth, controller, fully_observed=None)


def _checked_request(
    model: Model, mode: str | None, tolerance: float, relative: bool, step: int
) -> Request:
    question = model.question
    for is_asked, what in (
        (step, "a later step"),
        (model.objective.is_per_step, "`average reward`"),
        (model.objective.temperature != 0, "`entropy`"),
        (model.requirements, "`require`"),
        (question and (question.threshold or question.filter != "state"), "a threshold or filter"),
    ):
        if is_asked:
            model.refuse_hidden_state(what)
    return Request.of(model, mode, tolerance, relative)


def enclosed(vector: Vector) -> Bounds:
    return vector.enclosed() if isinstance(vector, Exact) else vector


def _fully_observed_bounds(pomdp: Pomdp, mode: str | None) -> tuple[Array, Array, Vector]:
    """Bounds by state on the worst and best policies that see it, and the best's start value."""
    mdp, reward = pomdp.mdp, pomdp.mdp.dynamics.reward
    values = reward.rounded.values
    negated = Numbers(
        reward.size,
        partial(_negated, reward),
        reward.rounded._replace(values=0 - values),
        reward.is_rational,
    )
    best = solve_model(mdp, mode=None if mode == "exact" else mode)
    ceiling = enclosed(best.values).upper
    if mdp.discount < 1 - 1e-9:
        least = min(0.0, float((values - reward.rounded.errors()).min(initial=0)))
        return np.full(len(ceiling), least / (1 - mdp.discount) * (1 + 1e-6)), ceiling, best.start
    worst = solve_model(mdp.replace(dynamics=mdp.dynamics._replace(reward=negated)))
    floor = -enclosed(worst.values).upper
    if not (np.isfinite(floor).all() and np.isfinite(ceiling).all()):
        message = "with a hidden state and no discount, every policy must have a finite total"
        notes = (
            "here some policy that sees the state goes on for ever, and its total has no bound",
            "give a discount below 1 or a horizon; --fully-observed lets a policy see the state",
        )
        raise SpecError(Diagnostic(message, notes=notes))
    return floor, ceiling, best.start


def _negated(numbers: Numbers, places: Array) -> Array:
    return -numbers.exact_at(places)


def _controller_of(pomdp: Pomdp, search: "Search", plan: "Plan") -> Controller:
    blocks, mdp, names = search.blocks, pomdp.mdp, pomdp.observations.names
    nodes = []
    for move, later in zip(plan.moves, plan.later, strict=True):
        block = int(blocks.first_move.searchsorted(move, "right")) - 1
        choice = mdp.graph.first_choice[blocks.states(block)[0]] + move - blocks.first_move[block]
        seen = [names[x] for x in blocks.observation[blocks.edges(move)].tolist()]
        nodes.append(Node(mdp.action(choice), dict(zip(seen, later.tolist(), strict=True))))
    start = {names[x.observation]: n for x, n in zip(search.roots, plan.starts, strict=True)}
    return Controller(start, nodes)
