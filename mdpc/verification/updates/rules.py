"""The update rules that can be checked, as functions of the inputs that a mistake can change."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.simulation import targets
from mdpc.verification.updates.rollouts import Rollout


class RuleInputs(NamedTuple):
    """What a rule computes its result from. Each array has the shape of the rollout's rewards.

    Right code bootstraps from `next_value` except where `masked`, which is at a termination, and
    stops its sums where `cut`, which is at a termination or a truncation. Only mistakes set
    `exponent`, the power of γ on an n-step bootstrap, and `finish`, which is applied to the result.
    """

    rollout: Rollout
    rewards: Array
    next_value: Array
    masked: Array
    cut: Array
    gamma: float
    lam: float
    n: int
    exponent: Callable[[Array], Array | int] | None = None
    finish: Callable[[Array], Array] = np.asarray

    @property
    def bootstrap(self) -> Array:
        return np.asarray(targets.td(0, 1, self.masked, self.next_value))


class Rule(NamedTuple):
    """`family` says which mistakes apply, and `fields` which arrays the user's function gets."""

    name: str
    family: str
    formula: str
    fields: tuple[str, ...]
    next_value: Callable[[Rollout], Array]
    compute: Callable[[RuleInputs], Array]

    def read(self, rollout: Rollout) -> RuleInputs:
        r = rollout
        return RuleInputs(
            r, r.rewards, self.next_value(r), r.terminated, r.ended, r.gamma, r.lam, r.n
        )

    def answer(self, inputs: RuleInputs) -> Array:
        return inputs.finish(self.compute(inputs))


def _next_state_values(rule: Callable[..., object], *columns: Array) -> Array:
    """The value that a one-step rule bootstraps from: its target for r = 0 and γ = 1."""
    zeros = np.zeros(len(columns[0]))
    return targets.for_each(rule, zeros, 1, zeros, *columns)


def _offered(rollout: Rollout, q: Array) -> Array:
    return np.where(rollout.next_action_mask, q, -np.inf)


def greedy(rollout: Rollout) -> Array:
    return _next_state_values(targets.q_learning, _offered(rollout, rollout.next_q))


def sampled(rollout: Rollout) -> Array:
    return _next_state_values(targets.sarsa, rollout.next_q, rollout.next_actions)


def expected(rollout: Rollout) -> Array:
    return _next_state_values(targets.expected_sarsa, rollout.next_q, rollout.next_policy)


def selected(rollout: Rollout) -> Array:
    return _next_state_values(
        targets.double_q, rollout.next_q, _offered(rollout, rollout.next_q_online)
    )


def _state_value(rollout: Rollout) -> Array:
    return rollout.next_values


def smaller(rollout: Rollout) -> Array:
    return np.minimum(rollout.next_q1, rollout.next_q2)


def sampled_entropy(rollout: Rollout) -> Array:
    """SAC's bonus −α log π′ for the next action."""
    return np.asarray(-rollout.alpha * rollout.next_log_prob)


def expected_entropy(rollout: Rollout) -> Array:
    """α H(π′). An unavailable action has no probability, and adds nothing."""
    policy = rollout.next_policy
    return np.asarray(-rollout.alpha * (policy * np.log(np.where(policy, policy, 1))).sum(axis=-1))


def _one_step(x: RuleInputs) -> Array:
    return np.asarray(targets.td(x.rewards, x.gamma, x.masked, x.next_value))


def _n_step(x: RuleInputs) -> Array:
    zeros = np.zeros(len(x.rewards))

    def over_windows(rewards: Array, bootstrap: Array, gamma: float) -> Array:
        return targets.n_step_targets(rewards, bootstrap, zeros, x.cut, gamma, x.n)

    if x.exponent is None:
        return over_windows(x.rewards, x.bootstrap, x.gamma)
    weights = x.gamma ** x.exponent(over_windows(zeros + 1, zeros, 1))
    tails = weights * over_windows(zeros, x.bootstrap, 1)
    return np.asarray(over_windows(x.rewards, zeros, x.gamma) + tails)


def _gae(x: RuleInputs) -> Array:
    never = np.zeros_like(x.cut)
    return targets.gae(x.rewards, x.rollout.values, x.bootstrap, never, x.cut, x.gamma, x.lam)


def _clipped_ratios(x: RuleInputs, most: float) -> Array:
    return np.asarray(np.minimum(most, np.exp(x.rollout.log_rhos)))


def _vtrace(x: RuleInputs) -> Array:
    rhos, traces = (_clipped_ratios(x, most) for most in (x.rollout.rho_max, x.rollout.c_max))
    never, values = np.zeros_like(x.cut), x.rollout.values
    return targets.vtrace(x.rewards, values, x.bootstrap, never, x.cut, x.gamma, rhos, traces)


def _vtrace_advantages(x: RuleInputs) -> Array:
    corrections = np.roll(_vtrace(x) - x.rollout.values, -1, axis=0)
    corrections[-1] = 0
    target = x.rewards + x.gamma * (x.bootstrap + ~x.cut * corrections)
    return np.asarray(_clipped_ratios(x, x.rollout.rho_max) * (target - x.rollout.values))


def _returns(x: RuleInputs) -> Array:
    return targets.discounted_returns(x.rewards, np.zeros_like(x.cut), x.cut, x.gamma, x.bootstrap)


_V = ("values", "next_values")
_Q = ("q", "actions", "next_q", "next_action_mask", "next_actions", "next_policy", "epsilon")
_CRITICS = ("next_q1", "next_q2")

ONE_STEP = {
    family: Rule(
        f"{name} targets", family, f"r + γ(1 − terminated) {tail}", fields, next_value, _one_step
    )
    for family, name, tail, fields, next_value in (
        ("td", "TD", "V(s′)", _V, _state_value),
        ("sarsa", "SARSA", "Q(s′, a′)", _Q, sampled),
        ("expected-sarsa", "Expected SARSA", "Σ π(a | s′) Q(s′, a)", _Q, expected),
        ("q-learning", "Q-learning", "max Q(s′, ·)", _Q, greedy),
        (
            "double-q",
            "Double Q",
            "next_q[argmax next_q_online]",
            (*_Q, "q_online", "next_q_online"),
            selected,
        ),
        ("clipped-double-q", "Clipped double Q", "min(Q₁′, Q₂′)", _CRITICS, smaller),
        (
            "soft",
            "soft",
            "(min(Q₁′, Q₂′) − α log π′)",
            (*_CRITICS, "next_log_prob", "alpha"),
            lambda rollout: smaller(rollout) + sampled_entropy(rollout),
        ),
        (
            "discrete-soft",
            "soft",
            "Σ π′(Q′ − α log π′)",
            (*_Q, "alpha"),
            lambda rollout: expected(rollout) + expected_entropy(rollout),
        ),
    )
}
N_STEP = Rule(
    "n-step targets",
    "n-step",
    "r₁ + γr₂ + … + γᵐ(1 − terminated) V(s′), over m ≤ n rewards of one episode",
    (*_V, "n"),
    _state_value,
    _n_step,
)
GAE = Rule(
    "advantages",
    "gae",
    "A = δ + γλ(1 − terminated)(1 − truncated) A′, where δ = r + γ(1 − terminated) V(s′) − V(s)",
    (*_V, "lam"),
    _state_value,
    _gae,
)
LAMBDA_RETURNS = GAE._replace(
    name="λ-returns",
    family="lambda-returns",
    formula="advantage + V(s)",
    compute=lambda x: _gae(x) + x.rollout.values,
)
RETURNS = Rule(
    "Monte Carlo returns",
    "returns",
    "G = r + γG′ within an episode",
    _V,
    lambda rollout: np.zeros_like(rollout.rewards),
    _returns,
)
BOOTSTRAPPED_RETURNS = RETURNS._replace(
    name="bootstrapped returns",
    family="bootstrapped-returns",
    formula="G = r + γG′ within an episode, and r + γ(1 − terminated) V(s′) at its last step",
    next_value=_state_value,
)
VTRACE = Rule(
    "V-trace targets",
    "vtrace",
    "v = V(s) + ρδ + γc(1 − terminated)(1 − truncated)(v′ − V(s′))",
    (*_V, "log_rhos", "rho_max", "c_max"),
    _state_value,
    _vtrace,
)
_VTRACE_ADVANTAGES = VTRACE._replace(
    name="V-trace advantages", formula="ρ(r + γv′ − V(s))", compute=_vtrace_advantages
)
RULES = ONE_STEP | {x.family: x for x in (N_STEP, GAE, LAMBDA_RETURNS, RETURNS, VTRACE)}
# What the second of a pair of results may be, by the family of the first.
SECOND_RESULTS = {
    "gae": ("the critic's targets", (LAMBDA_RETURNS, BOOTSTRAPPED_RETURNS, RETURNS)),
    "vtrace": ("the policy's advantages", (_VTRACE_ADVANTAGES,)),
}
