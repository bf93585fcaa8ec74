"""The known mistakes in learned values. Each is a change to the transitions that a learner sees.

They are registered in the order in which a pair of them applies: the table's form, the value of
the next state, the flags, the reward, and last how errors are averaged.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.verification.mistakes import Mistake, register
from mdpc.verification.values.td_errors import Transitions

_MOST_GRID_CELLS, _MOST_REORDERED_ACTIONS = 1_000_000, 200
_TRACE_STEPS = 8
# The share of their size within which two actions count as tied for the max.
_TIED = 0.1


class Parameter(NamedTuple):
    """A number that is fitted within a range. The `usual` values are likelier than the rest."""

    low: float
    high: float
    usual: tuple[float, ...]


class TargetChange(NamedTuple):
    """The effect of a mistake on a learner, given the value of its parameter.

    `does` completes "a learner that", with `{}` for the parameter or for what `detail` says.
    `rarity` is minus the log of how common this form is, relative to the plainest. The effect may
    depend on the experience, or change only the form of the table that is handed in. It is no
    rival to a mistake that it `implies`. One that `hides_others` would mask a second mistake, so it
    is never tried together with one.
    """

    does: str
    apply: Callable[[Transitions, float], Transitions]
    parameter: Parameter | None = None
    rarity: float = 0.0
    needs_experience: bool = False
    is_form: bool = False
    shows_in_policy: bool = True
    implies: str | None = None
    hides_others: bool = False
    detail: Callable[[Transitions, float], str] = lambda _, value: f"{value:.3g}"


def _negated(b: Transitions, _: float) -> Transitions:
    return b.with_table(-b.table)


def _turned(which: int, b: Transitions, _: float) -> Transitions:
    return b.with_table(b.case.turned[which]) if which < len(b.case.turned) else b


def _columns(b: Transitions) -> Array:
    """For each action, the column of the table that is closest to its exact values."""
    case, count = b.case, len(b.case.action_names)
    if not b.update.per_action or count > _MOST_REORDERED_ACTIONS:
        return np.arange(count)
    if count == 2:
        return np.array([1, 0])
    judged, distance = case.judged, -1e-9 * case.typical * np.eye(count)
    gaps = np.abs(case.grid(case.table)[b.update.owner[judged]] - case.exact[judged, None])
    np.add.at(distance, case.action[judged], gaps)
    columns = distance.argmin(axis=1)
    return columns if len(set(columns.tolist())) == count else np.arange(count)


def _reordered(is_masked: bool, b: Transitions, _: float) -> Transitions:
    """Behind a wrapper that renumbers actions but not their mask, a learner fills only the
    columns that a state offers."""
    if ((columns := _columns(b)) == np.arange(len(columns))).all():
        return b
    grid, cells = b.case.grid(b.table), (b.update.owner, columns[b.case.action])
    offered = np.full(grid.shape, not is_masked)
    offered[b.update.owner, b.case.action] = True
    return b.with_table(np.where(offered[cells], grid[cells], b.table))


def _order(b: Transitions, _: float) -> str:
    return listing(b.case.action_names[action] for action in np.argsort(_columns(b)))


def _stepless(merges: bool, b: Transitions, _: float) -> Transitions:
    if not b.case.missing_steps or not b.case.judged[: len(b.table) // 2].any():
        return b
    steps = b.case.missing_steps + 1
    b = b.with_table(np.tile(b.table[: len(b.table) // steps], steps))
    return b._replace(averaging=_over_equal_states if merges else None)


def _epsilon_greedy(b: Transitions, epsilon: float) -> Transitions:
    """Where the behaviour was recorded, it is a fact and there is no ε to fit."""
    if b.experience.recent is not None or b.update.epsilon:
        return b
    return b.with_table(b.table, b.update.with_policy(None, epsilon))


def on_behaviour(is_recent: bool, b: Transitions, _: float) -> Transitions:
    """Values the states under the recorded behaviour policy."""
    if b.experience.recent is None:
        return b
    visits = (b.experience.recent if is_recent else b.experience.visits) + 1e-9
    return b.with_table(
        b.table, b.update.with_policy(visits / b.update.per_state(visits)[b.update.owner])
    )


def _on_behaviour(is_recent: bool, b: Transitions, _: float) -> Transitions:
    is_optimal = b.update.policy is None and not b.update.epsilon
    return on_behaviour(is_recent, b, 0) if is_optimal else b


def _greedy(b: Transitions, _: float) -> Transitions:
    return b.with_table(b.table, b.update.with_policy(None))


def _unmasked_max(has_spare: bool, b: Transitions, _: float) -> Transitions:
    counts = np.diff(b.update.first)
    lacks = (counts > 0) & (counts < len(b.case.action_names)) & (b.update.policy is None)
    spare = b.case.spare_best[:-1] if has_spare else 0
    return b.with_values(np.where(lacks, np.maximum(b.state_values, spare), b.state_values))


def _stale_mask(b: Transitions, _: float) -> Transitions:
    update, case = b.update, b.case
    is_large = len(b.choice) * len(case.action_names) > _MOST_GRID_CELLS
    if is_large or not update.per_action or not update.is_greedy or update.epsilon:
        return b
    grid = case.grid(b.table)
    offered = np.zeros(grid.shape, bool)
    offered[update.owner, case.action] = True
    masked = np.where(offered[update.owner[b.choice]], grid[b.left], -np.inf)
    return b._replace(next_values=masked.max(axis=1))


def _past_the_end(b: Transitions, _: float) -> Transitions:
    is_terminal = np.append(np.diff(b.update.first) == 0, True)
    spare = np.nan_to_num(b.case.spare_best, neginf=0)
    next_values = np.where(is_terminal[b.left], spare[b.left], b.next_values)
    return b._replace(terminated=np.zeros_like(b.terminated), next_values=next_values)


def _from_next_episode(at_limit: bool, at_end: bool, b: Transitions, _: float) -> Transitions:
    resets = (b.truncated & at_limit) | (b.terminated & at_end)
    next_values = np.where(resets, b.start_value, b.next_values)
    return b._replace(terminated=b.terminated & ~resets, next_values=next_values)


def _cut_at_limit(b: Transitions, _: float) -> Transitions:
    return b._replace(terminated=b.terminated | b.truncated)


def _own_value_at_limit(b: Transitions, _: float) -> Transitions:
    return b._replace(next_values=np.where(b.truncated, b.values, b.next_values))


def _discounted(
    gamma: Callable[[float, float], float],
) -> Callable[[Transitions, float], Transitions]:
    return lambda b, value: b._replace(gamma=gamma(b.gamma, value))


def _undiscounted(b: Transitions, growth: float) -> Transitions:
    return b if b.terminated.any() else b._replace(gamma=1.0, rewards=b.rewards - growth)


def paid(
    rewards: Callable[[Transitions, float], Array],
) -> Callable[[Transitions, float], Transitions]:
    return lambda b, value: b._replace(rewards=rewards(b, value))


def on_probes(
    apply: Callable[[Transitions, float], Transitions],
) -> Callable[[Transitions, float], Transitions]:
    """A change that is supposed only of an agent whose training was recorded."""
    return lambda b, value: b if b.experience.recent is None else apply(b, value)


def _largest_per_choice(b: Transitions, terms: Array) -> Array:
    largest = np.full(len(b.update.owner), -np.inf)
    np.maximum.at(largest, b.choice, terms)
    return np.asarray(largest[b.choice])


def _best_target(least: float, b: Transitions, _: float) -> Transitions:
    return b.with_targets(np.maximum(_largest_per_choice(b, b.targets), least))


def _best_so_far(b: Transitions, _: float) -> Transitions:
    """An early target, from a successor that was still at 0, may be the largest. That leaves so
    much open that it is supposed only of an agent that was seen to train for long enough."""
    if b.experience.recent is None:
        return b
    early = _largest_per_choice(b, np.maximum(b.targets, b.rewards))
    own = b.update.choices_of(b.table)[b.choice]
    return b.with_targets(own.clip(_largest_per_choice(b, b.targets), early))


def _best_successor(b: Transitions, _: float) -> Transitions:
    return b.with_targets(b.rewards + _largest_per_choice(b, b.targets - b.rewards))


def _averaged(
    averaging: Callable[..., tuple[Array, Array | float]], *options: bool
) -> Callable[[Transitions, float], Transitions]:
    return lambda b, value: b._replace(
        averaging=lambda b, errors: averaging(*options, b, errors, value)
    )


def _with_reset_steps(
    after_end: bool, after_limit: bool, b: Transitions, errors: Array, lam: float
) -> tuple[Array, Array]:
    """Mixes in a step from each final state to the start, for no reward. With λ-returns, that
    step's target also takes in the next episode's TD errors."""
    update, visits = b.update, b.experience.visits
    ends = update.successor[b.outcome] == update.state_count
    counts = visits[b.choice] * b.probability * ((ends & after_end) | (b.truncated & after_limit))
    finals, seen = (
        np.bincount(b.left, counts, update.state_count + 1)[:-1],
        update.per_state(visits),
    )
    share = (finals / (finals + seen + 1e-290))[update.owner]
    behaviour = visits / (seen + 1e-290)[update.owner]
    advantages = one_step = b.per_choice(errors)
    for _ in range(_TRACE_STEPS if lam else 0):
        later = np.append(update.per_state(behaviour * advantages), 0)[b.left]
        advantages = one_step + b.gamma * lam * b.per_choice(later * ~(ends | b.truncated))
    first = b.start_value + lam * update.start @ update.per_state(behaviour * advantages)
    gap = b.gamma * first - update.choices_of(b.table) - advantages
    return advantages + share * gap, share * (1 - share) * gap**2


def _with_gradient_of_target(
    b: Transitions, errors: Array, _: float
) -> tuple[Array, Array | float]:
    """The gradient of the mean squared TD error, as in the residual gradient algorithm (Baird
    1995). Actions that tie for a max share its gradient, in the way that suits them best."""
    update, visits, own = b.update, b.experience.visits + 1e-290, b.per_choice(errors)
    if not update.per_action and update.policy is None:
        return own, 0.0
    counts = visits[b.choice] * b.probability * ~b.terminated
    pull, shaking = (
        np.bincount(b.left, counts * terms, update.state_count + 1)[update.owner]
        for terms in (b.gamma * errors, (b.gamma * errors) ** 2)
    )
    shares = visits
    if update.per_action:
        is_tied = update.best(b.table)[update.owner] - b.table <= _TIED * b.case.sizes
        is_recorded = b.experience.recent is not None
        wanted = np.maximum(own * np.sign(pull), 0) * is_recorded
        shares = is_tied * visits * (wanted + 1e-9 * b.case.typical)
    shares = shares / update.per_state(shares)[update.owner]
    return own - shares * pull / visits, shares * shaking / visits


def _over_the_batch(b: Transitions, errors: Array, _: float) -> tuple[Array, float]:
    """Every entry goes to the mean of all targets or, under a Huber loss, towards their median."""
    counts, targets = b.experience.visits[b.choice] * b.probability + 1e-290, b.targets
    order, own = np.argsort(targets), b.update.choices_of(b.table)
    median = targets[order][np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2)]
    low, high = sorted([np.average(targets, weights=counts), median])
    return np.clip(np.average(own[b.choice], weights=counts), low, high) - own, 0.0


def _broadcast(b: Transitions, _: float) -> Transitions:
    """All entries share one target, so its noise cannot set them apart. The probes have
    evidence enough to allow for that noise all the same."""
    if b.experience.recent is not None:
        return _averaged(_over_the_batch)(b, 0)
    targets = _over_the_batch(b, b.targets, 0)[0] + b.update.choices_of(b.table)
    return b.with_targets(targets[b.choice])


def _over_equal_states(b: Transitions, errors: Array, _: float = 0) -> tuple[Array, Array]:
    """States with identical entries are taken to be one state to the learner."""
    update, own = b.update, b.per_choice(errors)
    entries, visits = update.choices_of(b.table), b.experience.visits + 1e-290
    # A complex number sorts as the pair of its parts.
    keys = entries + 1j * b.case.action * update.per_action
    group = np.unique(keys, return_inverse=True)[1]

    def mean(terms: Array) -> Array:
        return np.asarray((np.bincount(group, visits * terms) / np.bincount(group, visits))[group])

    is_merged = entries != 0
    return np.where(is_merged, mean(own), own), is_merged * mean((own - mean(own)) ** 2)


def _register(id: str, fix: str, *forms: TargetChange) -> None:
    register(*(Mistake(id, fix, form) for form in forms))


_form = partial(TargetChange, is_form=True, shows_in_policy=False)
_in_values = partial(TargetChange, needs_experience=True, shows_in_policy=False)
_experienced = partial(TargetChange, needs_experience=True)

TRANSPOSE_FIX = "Index the table by the state, in the spec's order, and then by the action."
_SIGN_FIX = "Values are rewards, to be maximised, unless their column is called `cost`."
_MARKOV_FIX = (
    "One observation covers states with different futures. Put what tells them apart into it."
)

_register("sign", _SIGN_FIX, _form("reports costs, that is, minus the values", _negated))
_register(
    "transposed",
    TRANSPOSE_FIX,
    *(_form("has two of its table's axes swapped", partial(_turned, n)) for n in (0, 1)),
)
_register(
    "action-order",
    "Number the actions as the spec declares them, or give them by name.",
    *(
        _form("numbers the actions in the order {}", partial(_reordered, x), detail=_order)
        for x in (False, True)
    ),
)
_STEPLESS = "has one entry for all the steps of the horizon"
_register(
    "not-markov",
    _MARKOV_FIX,
    _form(_STEPLESS, partial(_stepless, True), needs_experience=True),
    _form(_STEPLESS, partial(_stepless, False)),
)
_register(
    "on-policy-values",
    "Q* needs the max over the next actions, and a policy's values need its own next action. "
    "If these values are meant, say so with `of`, such as `epsilon-greedy=0.1` or `optimal`.",
    TargetChange(
        "follows an ε-greedy policy with ε = {}, as SARSA does",
        _epsilon_greedy,
        Parameter(0.002, 1, (0.05, 0.1, 0.2, 0.3, 0.5, 1.0)),
    ),
    *(
        TargetChange(
            "values the actions that it really takes, as SARSA does", partial(_on_behaviour, x)
        )
        for x in (False, True)
    ),
    TargetChange("takes the best next action, as Q-learning does", _greedy),
)
_UNMASKED = "lets actions that a state does not offer into its max"
_register(
    "illegal-action-in-max",
    "Set the values of unavailable actions to −inf before the max.",
    TargetChange(_UNMASKED, partial(_unmasked_max, True)),
    TargetChange(_UNMASKED, partial(_unmasked_max, False)),
    TargetChange(
        "takes its max over the actions of the state that it leaves", _stale_mask, rarity=4
    ),
)
_register(
    "no-terminal-mask",
    "Multiply the bootstrap by (1 − terminated).",
    TargetChange("bootstraps past the end of an episode", _past_the_end),
)
_RESET = "bootstraps from the next episode's first state"
_register(
    "reset-observation",
    "Bootstrap from the true last observation, which a vector environment keeps in `info`, "
    "and multiply by (1 − terminated).",
    _experienced(f"{_RESET} at a time limit", partial(_from_next_episode, True, False)),
    # These two lack the mask as well, which is the name to give where the evidence fits both.
    TargetChange(
        f"{_RESET} when an episode terminates",
        partial(_from_next_episode, False, True),
        rarity=1,
        implies="no-terminal-mask",
    ),
    _experienced(
        f"{_RESET} whenever an episode ends",
        partial(_from_next_episode, True, True),
        rarity=1,
        implies="no-terminal-mask",
    ),
)
_register(
    "timeout-own-value",
    "Bootstrap from the true last observation.",
    _experienced("takes V(s) for V(s′) at a time limit", _own_value_at_limit),
)
_register(
    "truncation-as-termination",
    "Mask the bootstrap with `terminated` alone, not with `terminated or truncated`.",
    _experienced("does not bootstrap at a time limit", _cut_at_limit),
)
_register(
    "wrong-discount",
    "Use the spec's discount, once for each step.",
    TargetChange(
        "discounts by γ = {}",
        _discounted(lambda _, gamma: gamma),
        Parameter(0.05, 1, (0.5, 0.8, 0.9, 0.95, 0.99, 1.0)),
    ),
    TargetChange("discounts twice, by γ²", _discounted(lambda gamma, _: gamma**2), rarity=1),
    TargetChange(
        "discounts by γ to the power {}",
        on_probes(_discounted(pow)),
        Parameter(0.1, 10, (0.25, 0.5, 3.0, 4.0, 5.0)),
        rarity=2,
        shows_in_policy=False,
    ),
    TargetChange("discounts by 1 − γ", _discounted(lambda gamma, _: 1 - gamma), rarity=4),
    TargetChange(
        "does not discount, so that its values grow without end",
        _undiscounted,
        Parameter(-np.inf, np.inf, ()),
        shows_in_policy=False,
        hides_others=True,
    ),
    TargetChange(
        "discounts by {} times γ",
        _discounted(lambda gamma, factor: gamma * factor),
        Parameter(0.1, 2, (0.5, 0.9, 0.95)),
        rarity=2,
    ),
)
_register(
    "reward-as-value",
    "Add γ times the next state's value to the target, and check that a target network is updated.",
    TargetChange("has no future term, and so learns the reward", _discounted(lambda *_: 0.0)),
)
_register(
    "sign",
    _SIGN_FIX,
    TargetChange(
        "is paid minus the reward, or prefers the worst action", paid(lambda b, _: -b.rewards)
    ),
)
_AMOUNT = Parameter(-np.inf, np.inf, (-10.0, -1.0, -0.1, -0.01, 1.0))
_register(
    "wrong-reward",
    "Learn from the environment's own rewards, or put the change into the spec too.",
    TargetChange(
        "multiplies its rewards, or its table, by {}",
        paid(lambda b, scale: scale * b.rewards),
        Parameter(0.005, 1000, (0.01, 0.1, 0.5, 10.0, 100.0)),
    ),
    *(
        TargetChange(does, paid(rewards), parameter, rarity=3 if parameter else 1)
        for does, rewards, parameter in [
            ("clips its rewards to [−1, 1]", lambda b, _: b.rewards.clip(-1, 1), None),
            ("keeps only the sign of its rewards", lambda b, _: np.sign(b.rewards), None),
            ("cuts its rewards to integers", lambda b, _: np.trunc(b.rewards), None),
            ("adds {} to every reward", lambda b, x: b.rewards + x, _AMOUNT),
            (
                "adds {} to an episode's last reward",
                lambda b, x: b.rewards + x * b.terminated,
                _AMOUNT,
            ),
            (
                "pays itself {} when an episode ends with no reward",
                lambda b, x: b.rewards + x * (b.terminated & (b.rewards == 0)),
                _AMOUNT,
            ),
            (
                "adds {} to every reward but the last",
                lambda b, x: b.rewards + x * ~b.terminated,
                _AMOUNT,
            ),
        ]
    ),
    # One table, or a policy, has too few different rewards to tell these from chance.
    *(
        TargetChange(does, on_probes(paid(rewards)), parameter, rarity=3, shows_in_policy=False)
        for does, rewards, parameter in [
            ("rounds its rewards to integers", lambda b, _: np.round(b.rewards), None),
            ("clips its negative rewards to 0", lambda b, _: b.rewards.clip(0), None),
            ("discounts a step's own reward too", lambda b, _: b.gamma * b.rewards, None),
            (
                "clips its rewards to ±{}",
                lambda b, x: b.rewards.clip(-x, x),
                Parameter(0.05, np.inf, (0.1, 0.2, 0.5, 5.0, 10.0)),
            ),
            (
                "replaces an episode's last reward by {}",
                lambda b, x: np.where(b.terminated, x, b.rewards),
                _AMOUNT,
            ),
            (
                "replaces an episode's last reward by {} unless it is positive",
                lambda b, x: np.where(b.terminated & (b.rewards <= 0), x, b.rewards),
                _AMOUNT,
            ),
        ]
    ),
)
_BEST_OUTCOME = "takes the best outcome of an action in place of the mean"
_register(
    "max-over-outcomes",
    "Average the targets; the max is only over actions.",
    TargetChange(_BEST_OUTCOME, partial(_best_target, -np.inf)),
    TargetChange(_BEST_OUTCOME, _best_successor, rarity=1),
    _in_values(
        "keeps the largest target that it has met", _best_so_far, rarity=4, needs_experience=False
    ),
    TargetChange(
        "keeps the largest target that it has met, or else its first 0",
        partial(_best_target, 0),
        shows_in_policy=False,
    ),
)
_FILLER = "learns from the reset step, which leads from a final state to a first one for no reward"
_register(
    "autoreset-filler",
    "With next-step autoreset, skip the step that follows `terminated or truncated`.",
    *(
        _experienced(
            _FILLER, _averaged(_with_reset_steps, *after), traces, rarity=float(not all(after))
        )
        for after in [(True, True), (True, False), (False, True)]
        for traces in (None, Parameter(0, 1, (0.95, 1.0)))
    ),
)
_register(
    "target-not-detached",
    "Compute the target under `no_grad`, or detach it.",
    _in_values(
        "lets the gradient flow through its target", _averaged(_with_gradient_of_target), rarity=1
    ),
)
_register(
    "broadcast",
    "Predictions of shape (n, 1) minus targets of shape (n,) give an n × n loss. Give both one "
    "shape, and check that the observation reaches the network.",
    _in_values("moves every prediction to the batch's mean target", _broadcast, hides_others=True),
)
_register(
    "not-markov",
    _MARKOV_FIX,
    _in_values(
        "has the same entries for different states", _averaged(_over_equal_states), rarity=4
    ),
)
