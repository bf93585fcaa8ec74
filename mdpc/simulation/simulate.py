"""Monte Carlo estimation of a policy's value, beside the exact value."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mdpc.base import limits
from mdpc.base.arguments import whole
from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.base.files import PathLike
from mdpc.base.numbers.numerals import EPSILON
from mdpc.base.numbers.parametric import current_value
from mdpc.io.loading import as_model
from mdpc.io.policies import policy_to_follow
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.simulation.rollouts import BehaviourPolicy, EpisodeRunner, Steps, step_limit
from mdpc.simulation.simulator import Simulator
from mdpc.solvers.measures import measure_model
from mdpc.solvers.soft.backups import entropy_bonus, with_entropy_paid
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds

if TYPE_CHECKING:
    from mdpc.control.solution import ControlSolution
    from mdpc.pomdp.solution import PomdpSolution

CONFIDENCE = 0.95
LARGEST_SEED = 2**63


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Result):
    """The arrays have an entry per episode. Returns are discounted, and are costs under
    `minimize cost`; under `average reward` they are per step.

    `expected` is the exact mean of what was sampled, which stops at `max_steps`, or None if that
    would take too long. `solution` has the policy's value with no limit, if it has one.
    `measures` holds the same episodes for each measure, whose totals are then the `returns`.
    """

    model: Model
    max_steps: int
    returns: Array
    lengths: Array
    terminated: Array
    expected: Bounds | None
    solution: "Solution | ControlSolution | None"
    notes: list[str]
    policy_name: str
    measures: dict[str, "Simulation"] = field(default_factory=dict)

    @property
    def mean_return(self) -> float:
        return math.fsum(self.returns) / len(self.returns)

    @property
    def expected_return(self) -> float | None:
        return None if self.expected is None else float(self.expected.floats[0])

    @property
    def interval(self) -> tuple[float, float]:
        """Student's 95% confidence interval for the mean return."""
        from scipy.special import stdtrit

        count, mean = len(self.returns), self.mean_return
        if count == 1:
            return -math.inf, math.inf
        error = np.std(self.returns - self.returns[0], ddof=1) / math.sqrt(count)
        margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2) * error)
        return mean - margin, mean + margin

    def document(self, detail: Detail = USUAL) -> Document:
        from mdpc.simulation.views import SimulationDocument

        return SimulationDocument(self, detail)

    def __repr__(self) -> str:
        means = f"mean return {self.mean_return:.6g}, expected {self.expected_return}"
        return f"<Simulation: {len(self.returns):,} episodes, {means}>"


def simulate(
    model: Model | PathLike,
    policy: object = "optimal",
    *,
    episodes: int = 1000,
    seed: int = 0,
    max_steps: int | None = None,
    record: Callable[[Iterator[Steps]], object] | None = None,
    fully_observed: bool = False,
    time_limit: float | None = None,
) -> Simulation:
    """Samples episodes under a policy, and gives their exact expected return to compare with.

    Args:
        model: A model, or the path of one.
        policy: "optimal", "epsilon-greedy=E", "soft=A", or anything that `evaluate` takes.
        episodes: How many to sample.
        seed: The same seed gives the same episodes.
        max_steps: Where to truncate an episode. By default the horizon, or else enough for the
            discount to fade, from 100 to 10,000.
        record: Called once, with an iterator over batches of the transitions.
        fully_observed, time_limit: As for `solve`. The optimum of a POMDP is its controller.

    Returns:
        Each episode's return and length, a confidence interval for the mean, and the exact mean.

    Example:
        >>> result = mdpc.simulate("specs/invest.mdp", episodes=100)
        >>> len(result.returns), round(result.expected_return, 6)
        (100, 4.5)
    """
    model = as_model(model).fully_observed(fully_observed)
    episodes = whole("episodes", episodes, most="EPISODES")
    seed = whole("the seed", seed, 0, LARGEST_SEED)
    max_steps = step_limit(model.horizon, model.discount, max_steps)
    if model.is_continuous:
        from mdpc.simulation.continuous_episodes import simulate_continuous

        return simulate_continuous(model, policy, episodes, seed, max_steps, record)
    name = str(policy) if isinstance(policy, str | os.PathLike) else "given"
    if model.has_observe:
        from mdpc.pomdp.policies import as_controller, keyed_by_state
        from mdpc.pomdp.solve import evaluate_controller, solve_pomdp

        controller = as_controller(policy)
        if (
            controller is None
            and name == "optimal"
            and name not in model.policies
            and model.hides_state
        ):
            controller = solve_pomdp(model, time_limit=time_limit).controller
        if controller is not None:
            worth = evaluate_controller(model, controller)
            return _simulate_controller(worth, name, episodes, seed, max_steps, record)
        policy = keyed_by_state(model, policy)
    simulator, notes = Simulator.of(model), []
    followed, solution = policy_to_follow(model, policy)
    if solution is None:
        try:
            solution = solve_model(model, followed)
        except (SpecError, LimitError) as error:
            notes.append(
                f"no value without the step limit is given: {error.diagnostics[0].message}"
            )
    run = EpisodeRunner(simulator, BehaviourPolicy.of(followed), episodes, max_steps, seed)
    pieces, bonuses = iter(run), np.zeros(episodes)
    if model.objective.temperature != 0:
        pieces = _paying_entropy(model, followed, pieces, bonuses)
        notes.append("returns include what entropy earns, and the recorded rewards do not")
    streams = [measure_model(model, name) for name in model.measures]
    totals = np.zeros((len(streams), episodes))
    if streams:
        pieces = _adding_measures(simulator, [x.discount for x in streams], pieces, totals)
    if record is not None:
        record(pieces)
    for _ in pieces:
        pass
    scale = model.objective.sign / (max_steps if model.objective.is_per_step else 1)
    expected = _truncated_return(model, followed, max_steps, scale)
    if expected is None:
        notes.append(
            "the exact value within the step limit would take too long; "
            "lower that limit, or raise TRUNCATED_RETURN_BACKUPS"
        )
    returns = (run.returns + bonuses) * scale + 0.0
    result = Simulation(
        model, max_steps, returns, run.lengths, run.terminated, expected, solution, notes, name
    )
    for measure, stream, total in zip(model.measures, streams, totals, strict=True):
        scale = 1 / max_steps if stream.objective.is_per_step else 1
        exact = _truncated_return(stream, followed, max_steps, scale)
        result.measures[measure] = Simulation(
            stream, max_steps, total * scale, run.lengths, run.terminated, exact, None, [], name
        )
    return result


def _simulate_controller(
    solution: "PomdpSolution",
    name: str,
    episodes: int,
    seed: int,
    max_steps: int,
    record: Callable[[Iterator[Steps]], object] | None,
) -> Simulation:
    from mdpc.pomdp.controller import controlled_chain
    from mdpc.pomdp.reduction import Pomdp
    from mdpc.simulation.controllers import ControllerRunner

    model, sign = solution.model, solution.model.objective.sign
    run = ControllerRunner(model, solution.controller, episodes, max_steps, seed)
    pieces = iter(run)
    if record is not None:
        record(pieces)
    for _ in pieces:
        pass
    chain = controlled_chain(Pomdp.of(model), solution.controller)
    expected = _truncated_return(chain, Policy.uniform(chain.graph), max_steps, sign)
    episodic = run.returns * sign + 0.0, run.lengths, run.terminated
    return Simulation(model, max_steps, *episodic, expected, solution, solution.notes, name)


def _adding_measures(
    simulator: Simulator, discounts: Sequence[float], pieces: Iterator[Steps], totals: Array
) -> Iterator[Steps]:
    """Passes the steps on, adding their discounted amounts to `totals`, (measures, episodes)."""
    for steps in pieces:
        amounts = simulator.amounts[steps.outcome].T
        for total, discount, amount in zip(totals, discounts, amounts, strict=True):
            np.add.at(total, steps.episode, amount * discount**steps.step)
        yield steps


def _paying_entropy(
    model: Model, policy: Policy | Sequence[Policy], batches: Iterator[Steps], totals: Array
) -> Iterator[Steps]:
    """Passes the batches on, and adds each step's discounted bonus to its episode's total."""
    rules = [policy] if isinstance(policy, Policy) else policy
    bonus = np.array([entropy_bonus(x, model.objective.temperature).floats for x in rules])
    for batch in batches:
        paid = model.discount**batch.step * bonus[batch.step % len(rules), batch.state]
        np.add.at(totals, batch.episode, paid)
        yield batch


def _truncated_return(
    model: Model, policy: Policy | Sequence[Policy], steps: int, scale: float
) -> Bounds | None:
    """`scale` times the expected return of the first `steps` steps, by backward induction.

    None if that would take too many backups.
    """
    objective, values = model.objective, Bounds(*np.zeros((3, model.state_count)))
    if model.final_reward is not None and steps == objective.horizon:
        values = Bounds.of(model.final_reward)
    discount = current_value(objective.discount)
    segments = [(policy, steps)] if isinstance(policy, Policy) else [(x, 1) for x in policy[:steps]]
    for each, count in reversed(segments):
        chain = with_entropy_paid(model.dynamics, each, objective.temperature).under(each)
        if (shared := chain.shared) and shared.is_vast:
            branches = int(len(shared.row) * shared.draws.typical_length)
        else:
            branches = len(chain.graph.successor)
        allowed = limits.TRUNCATED_RETURN_BACKUPS // max(1, branches)
        may_settle = chain.graph.has_end() or chain.graph.is_terminal().any()
        if count > allowed and not (may_settle or model.discount**allowed < EPSILON):
            return None
        values = values.stepped_back(chain, discount, min(count, allowed))
        if count > allowed:
            # Bounds that one more step leaves as they are hold for any number of steps.
            again = values.stepped_back(chain, discount, 1)
            if (again.lower != values.lower).any() or (again.upper != values.upper).any():
                return None
    start = values.backed_up(model.start, 1)
    if abs(scale) != 1:
        errors = (start.upper - start.lower + np.abs(start.floats) * 1e-15) * abs(scale)
        start = Bounds.around(start.floats * abs(scale), errors)
    return -start if scale < 0 else start
