"""The best policy by observation: exactly where that is in reach, and otherwise between bounds."""

import math
from functools import partial
from time import thread_time
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import Discounted, TotalReward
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

# What is spent on an exact answer that nobody asked for. Where episodes end, beliefs often run out.
_FEW_PRODUCTS, _FEW_BELIEFS, _FEW_FINITE_BELIEFS = 30_000, 200, 2_000
# The search takes this share of the time, and leaves the rest for the controller's certificate.
_SHARE_FOR_SEARCH = 0.85
_NEARLY_ONE = 1 - fmpq(1, 100_000)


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
    seen = solve_model(pomdp.mdp, mode=None if mode == "exact" else mode)
    result = partial(PomdpSolution, model, fully_observed=seen.start, time_limit=seconds)
    end, may_be_exact = began + seconds, mode != "numeric" and pomdp.mdp.is_rational
    few = (
        _FEW_BELIEFS
        if isinstance(model.objective, Discounted) and not model.horizon
        else _FEW_FINITE_BELIEFS
    )
    if may_be_exact and (found := solve_exactly(pomdp, None, few, _FEW_PRODUCTS, end)):
        return result(*found)
    if (pomdp.first_observation < 0).all():
        return result(Bounds.of(Numbers.of([0])), Controller({}, []))
    from mdpc.pomdp.search import Search

    searched, floor, ceiling = _bounded(pomdp, seen.values)
    search = Search(searched, floor, ceiling, seconds)
    end += search.compiling_seconds
    last = end - (1 - _SHARE_FOR_SEARCH) * min(seconds, 100)

    def allowed(lower: float, upper: float) -> float:
        size = max(abs(lower), abs(upper))
        if request.accuracy.relative and size < (noise := 1e4 * search.slack):
            # A value of 0 has no relative accuracy.
            return 2 * noise
        size = max(size, 1e-3 * float(np.abs(ceiling).max()))
        return tolerance * (size if request.accuracy.relative else 1)

    while True:
        lower, upper = search.bounds()
        if upper - lower <= 0.8 * allowed(lower, upper) or thread_time() >= last:
            break
        low, high = sorted(model.objective.sign * x for x in (lower, upper))
        progress.report(f"between {low:.5g} and {high:.5g}", 1 - (end - thread_time()) / seconds)
        search.step(allowed(lower, upper), last)
    if may_be_exact and searched is pomdp and (mode == "exact" or thread_time() < last):
        beliefs, products = (math.inf, math.inf) if mode else (_FEW_BELIEFS, 3 * _FEW_PRODUCTS)
        beliefs *= 5 if model.horizon else 1
        useful = partial(search.useful_actions, end=last)
        if found := solve_exactly(pomdp, useful, beliefs, products, last):
            return result(*found)
    plan = search.plan(0.1 * allowed(lower, upper))
    controller = _controller_of(pomdp, search, plan).minimized()
    accuracy = max(
        0.05 * allowed(lower, upper),
        1e-3 * (upper - lower),
        1e-11 * min(search.scale, 1e3 * max(abs(lower), abs(upper))),
        1e-300,
    )
    chain = controlled_chain(pomdp, controller)
    worth = solve_model(chain, mode="numeric", tolerance=accuracy, relative=False).start
    lower, upper = enclosed(worth).lower[0], min(search.bounds()[1], enclosed(seen.start).upper[0])
    if lower == -np.inf:
        raise LimitError(f"no controller that is sure to end was found in {seconds:g} s")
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
    chain = controlled_chain(Pomdp.of(model, merge=mode != "exact"), controller)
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


def _bounded(pomdp: Pomdp, best: Vector) -> tuple[Pomdp, Array, Array]:
    """The POMDP to search, and bounds by state on all its policies. `best` sees the state.

    Where costs can add up without bound, it is slightly discounted. That only lowers costs, so its
    upper bound holds, and the controller is certified without the discount.
    """
    mdp, reward = pomdp.mdp, pomdp.mdp.dynamics.reward
    values, ceiling = reward.rounded.values, enclosed(best).upper
    if mdp.discount < 1 - 1e-9:
        least = float((values - reward.rounded.errors()).min(initial=0))
        return pomdp, np.full(len(ceiling), least / (1 - mdp.discount) * (1 + 1e-6)), ceiling

    def most(paid: Numbers) -> Array:
        other = mdp.replace(dynamics=mdp.dynamics._replace(reward=paid), objective=TotalReward())
        return enclosed(solve_model(other).values).upper

    floats = reward.rounded._replace(values=0 - values)
    floor = -most(Numbers(reward.size, partial(_negated, reward), floats, reward.is_rational))
    steps = most(Numbers.repeated(1, reward.size)) if mdp.objective.must_end else 0
    if all(np.isfinite(x).all() for x in (floor, ceiling, steps)):
        return pomdp, floor, ceiling
    has_only_costs = reward.signs(np.ones(reward.size, bool)).max() <= 0
    if has_only_costs and (mdp.objective.minimize or not mdp.objective.must_end):
        mdp = mdp.replace(objective=Discounted(_NEARLY_ONE, minimize=mdp.objective.minimize))
        return _bounded(pomdp._replace(mdp=mdp), solve_model(mdp, mode="numeric").values)
    message = "with a hidden state and no discount, every policy must have a finite total"
    notes = (
        "here some policy that sees the state goes on for ever, and its total has no bound",
        "give a discount below 1 or a horizon; --fully-observed lets a policy see the state",
    )
    raise SpecError(Diagnostic(message, notes=notes))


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
