"""The known mistakes in update rules, each as a change to the inputs or result of the right rule.

Mistakes that occur together apply in the order listed. Where several fit, the first is named.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.batches import Batch, as_array, numpy_batch
from mdpc.verification.mistakes import Mistake, register
from mdpc.verification.updates import rules
from mdpc.verification.updates.layouts import PLAIN
from mdpc.verification.updates.rollouts import Rollout
from mdpc.verification.updates.rules import N_STEP, RuleInputs

Variant = Callable[[RuleInputs], RuleInputs]


class RuleChange(NamedTuple):
    """The effect of a mistake on the update rules of some `families`.

    Each variant is one way to write the bug. A mistake that hard-codes γ or λ has no variants;
    `fitted` then names that setting, whose value is found by least squares.
    """

    families: Collection[str]
    variants: tuple[Variant, ...]
    fitted: str | None = None


def replaced_by(function: Callable[[Batch], object], rule: rules.Rule) -> Variant:
    """The variant whose result is that of a user's function, whatever the right one is."""
    return _result(lambda _, x: as_array(function(numpy_batch(PLAIN.fields(rule, x.rollout)))))


def _next_value(value: Callable[[Rollout], Array]) -> Variant:
    return lambda x: x._replace(next_value=value(x.rollout))


def _result(change: Callable[[Array, RuleInputs], Array]) -> Variant:
    return lambda x: x._replace(finish=lambda answer: change(x.finish(answer), x))


def _pick(q: Array, actions: Array) -> Array:
    return np.asarray(q[np.arange(len(q)), actions])


def _without_mask(rollout: Rollout) -> Rollout:
    return rollout._replace(next_action_mask=np.ones_like(rollout.next_action_mask))


def _with_last(column: Array, last: Array | float) -> Array:
    changed = column.copy()
    changed[-1] = last
    return changed


def _last_value(value: Callable[[Rollout], Array | float]) -> tuple[Variant, ...]:
    """Code that handles truncation on its own is still right when the last step is truncated."""

    def variant(x: RuleInputs, spares: bool) -> RuleInputs:
        last = np.where(x.rollout.truncated[-1] & spares, x.next_value[-1], value(x.rollout))
        return x._replace(next_value=_with_last(x.next_value, last))

    return partial(variant, spares=False), partial(variant, spares=True)


def _last_flag(flag: Callable[[Array], Array | bool]) -> Variant:
    return lambda x: x._replace(masked=_with_last(x.masked, flag(x.masked)))


def _own_value_at_timeouts(x: RuleInputs, overrides_termination: bool) -> RuleInputs:
    truncated = x.rollout.truncated
    next_value = np.where(truncated, x.rollout.values, x.next_value)
    return x._replace(next_value=next_value, masked=x.masked & ~(truncated & overrides_termination))


def _next_row_value(x: RuleInputs, also_last: bool) -> RuleInputs:
    """Bootstraps from `values[t + 1]`, which after an ending belongs to the next episode."""
    last = x.rollout.value_after_reset if also_last else None
    following = np.roll(x.rollout.values, -1, axis=0)
    return x._replace(next_value=_with_last(following, x.next_value[-1] if last is None else last))


def _shift(x: RuleInputs, fields: tuple[str, ...], by: int, edge: str) -> RuleInputs:
    """Read each step's entry from `by` steps before. `edge` says what fills the gap."""
    gap, changes = (0 if by > 0 else -1), {}
    for field in fields:
        column = getattr(x, field)
        changes[field] = moved = np.roll(column, by, axis=0)
        if edge != "wrapped":
            moved[gap] = column[gap] if edge == "own" else 0
        if edge == "zero, last step right":
            moved[-1] = column[-1]
    return x._replace(**changes)


def _shifts(fields: tuple[str, ...], by: int) -> tuple[Variant, ...]:
    edges = ["zero", "own", "wrapped", *["zero, last step right"] * (by > 0)]
    return tuple(partial(_shift, fields=fields, by=by, edge=edge) for edge in edges)


def _single_flag_shifts(by: int) -> tuple[Variant, ...]:
    """Only the sum's flags are shifted, or only the next value's; the gap is zero or wrapped."""
    return (*_shifts(("cut",), by)[::2], *_shifts(("masked",), by)[::2])


def _carry_cut_by(x: RuleInputs, by: str) -> RuleInputs:
    return x._replace(cut=getattr(x.rollout, by) if by else np.zeros_like(x.cut))


def _return_crosses_truncation(x: RuleInputs) -> RuleInputs:
    """G = r + γ((1 − λ)V(s′) + λG′) with the next row's G′, written as GAE that is not cut."""
    mixed = (1 - x.lam) * x.next_value + x.lam * _next_row_value(x, also_last=False).next_value
    return x._replace(next_value=mixed, cut=x.masked)


def _masked_by_any_end(x: RuleInputs) -> RuleInputs:
    recent = np.convolve(x.masked, np.ones(x.n))[: len(x.masked)] > 0
    return _carry_cut_by(x, "")._replace(masked=recent)


def _window_rewards(x: RuleInputs) -> Array:
    return N_STEP.compute(x._replace(next_value=np.zeros_like(x.next_value)))


def _window_tail(x: RuleInputs) -> Array:
    return N_STEP.compute(x._replace(rewards=np.zeros_like(x.rewards)))


def _windows(target: Callable[[RuleInputs], Array]) -> Variant:
    """Another way to put a window's rewards and its next value together."""
    return lambda x: x._replace(finish=lambda _: x.finish(target(x)))


_undiscounted_window = _windows(lambda x: _window_rewards(x._replace(gamma=1)) + _window_tail(x))
_masked_by_first_step = _windows(
    lambda x: _window_rewards(x) + ~x.masked * _window_tail(x._replace(masked=x.masked & False))
)
_value_after_first_step = _windows(
    lambda x: (
        _window_rewards(x)
        + x.next_value * _window_tail(x._replace(next_value=x.next_value * 0 + 1))
    )
)


def _summed_forwards(x: RuleInputs) -> RuleInputs:
    turned = x.rollout._replace(values=x.rollout.values[::-1])
    rewards, next_value, masked, cut = (
        own[::-1] for own in (x.rewards, x.next_value, x.masked, x.cut)
    )
    backwards = x._replace(
        rollout=turned, rewards=rewards, next_value=next_value, masked=masked, cut=cut
    )
    return backwards._replace(finish=lambda answer: x.finish(answer[::-1]))


def _changed_rollout(change: Callable[[Rollout], Rollout]) -> Variant:
    return lambda x: x._replace(rollout=change(x.rollout))


def _critic(value: Callable[[Rollout], Array]) -> Variant:
    """Another value in place of the smaller critic's, with any entropy bonus left as it is."""
    return lambda x: x._replace(
        next_value=x.next_value - rules.smaller(x.rollout) + value(x.rollout)
    )


def _bonus_moved(
    bonus: Callable[[Rollout], Array], weight: Callable[[RuleInputs], Array | float]
) -> Variant:
    """Takes the entropy bonus out of the next value, and adds it to the reward, weighted."""

    def variant(x: RuleInputs) -> RuleInputs:
        amount = bonus(x.rollout)
        return x._replace(next_value=x.next_value - amount, rewards=x.rewards + weight(x) * amount)

    return variant


def standardized(answer: Array, ddof: int) -> Array:
    centred = answer - answer.mean()
    return np.asarray(centred / (np.sqrt((centred**2).sum() / max(1, answer.size - ddof)) + 1e-8))


_Q = {"sarsa", "expected-sarsa", "q-learning", "double-q"}
_GAE = {"gae", "lambda-returns"}
_SUMS = {*_GAE, "returns", "bootstrapped-returns"}
_V = {*_GAE, "td", "n-step", "bootstrapped-returns", "vtrace"}
_CRITICS = {"clipped-double-q", "soft"}
_BOOTSTRAPS = _Q | _V | _CRITICS | {"discrete-soft"}
_ALL = _BOOTSTRAPS | _SUMS
_UNCUT = tuple(partial(_carry_cut_by, by=flag) for flag in ("", "terminated", "truncated"))


def _add(
    id: str, families: Collection[str], message: str, *variants: Variant, fitted: str | None = None
) -> None:
    register(Mistake(id, message, RuleChange(families, variants, fitted)))


_add(
    "on-policy-values",
    {"q-learning", "double-q"},
    "It bootstraps from the behaviour policy's action, as SARSA does, so it learns that "
    "policy's values and not the best ones. Take the max over the next actions.",
    _next_value(rules.sampled),
    _next_value(rules.expected),
)
_add(
    "on-policy-values",
    {"sarsa", "expected-sarsa"},
    "It bootstraps from the best next action, as Q-learning does, so it learns the best values "
    "and not its own policy's. Follow the policy in the next state.",
    _next_value(rules.greedy),
)
_add(
    "illegal-action-in-max",
    {"q-learning"},
    "The max includes actions that the next state does not offer. Set them to −inf first.",
    _next_value(lambda r: rules.greedy(_without_mask(r))),
    _next_value(lambda r: (r.next_q * r.next_action_mask).max(axis=1)),
)
_add(
    "illegal-action-in-max",
    {"double-q"},
    "The argmax includes actions that the next state does not offer. Set them to −inf first.",
    _next_value(lambda r: rules.selected(_without_mask(r))),
    _next_value(lambda r: _pick(r.next_q, (r.next_q_online * r.next_action_mask).argmax(1))),
)
_add(
    "double-q-selection",
    {"double-q"},
    "One network both picks and values the action, or they have each other's job. The online "
    "network picks: next_q[argmax(next_q_online)].",
    _next_value(rules.greedy),
    _next_value(lambda r: rules.greedy(r._replace(next_q=r.next_q_online))),
    _next_value(
        lambda r: rules.selected(r._replace(next_q=r.next_q_online, next_q_online=r.next_q))
    ),
)
_add(
    "double-q-selection",
    {"double-q"},
    "The action is picked in the current state. Pick it in the next: argmax(next_q_online).",
    _next_value(lambda r: _pick(r.next_q, r.q_online.argmax(axis=1))),
    _next_value(lambda r: _pick(r.next_q, r.q.argmax(axis=1))),
)
_add(
    "stale-action",
    _Q,
    "It values the next state by the action just taken, Q(s′, a). Choose anew in s′.",
    _next_value(lambda r: _pick(r.next_q, r.actions)),
)
_add(
    "wrong-reduction",
    _Q,
    "The next Q values are reduced wrongly: to their mean, their least, the index of the best, "
    "or the best of the whole batch. UpdateCheck the operation and its axis.",
    _next_value(lambda r: r.next_q.mean(axis=1)),
    _next_value(lambda r: r.next_q.min(axis=1)),
    _next_value(lambda r: r.next_q.argmax(axis=1)),
    _next_value(lambda r: np.full(len(r.next_q), r.next_q.max())),
    _next_value(lambda r: (r.next_q * r.next_policy).mean(axis=1)),
)
_add(
    "stale-state",
    {"q-learning"},
    "It bootstraps from the current state. Use the next state's Q values.",
    _next_value(lambda r: r.q.max(axis=1)),
)
_add(
    "larger-critic",
    _CRITICS,
    "It takes the larger of the two critics, which adds to their overestimation. Take the min.",
    _critic(lambda r: np.maximum(r.next_q1, r.next_q2)),
)
_add(
    "no-critic-min",
    _CRITICS,
    "It takes one critic, or the mean of both. Take their min for each sample.",
    _critic(lambda r: r.next_q1),
    _critic(lambda r: r.next_q2),
    _critic(lambda r: (r.next_q1 + r.next_q2) / 2),
)
for _family, _bonus in (("soft", rules.sampled_entropy), ("discrete-soft", rules.expected_entropy)):
    _add(
        "no-entropy",
        {_family},
        "The target has no entropy term. Subtract α log π′ from the next Q value.",
        _bonus_moved(_bonus, lambda _: 0),
    )
    _add(
        "entropy-not-masked",
        {_family},
        "The next state's entropy is paid after a termination. Put it inside (1 − terminated).",
        _bonus_moved(_bonus, lambda x: x.gamma),
    )
    _add(
        "entropy-not-discounted",
        {_family},
        "The next state's entropy is not discounted. Put it inside γ(1 − terminated).",
        _bonus_moved(_bonus, lambda x: ~x.masked),
        _bonus_moved(_bonus, lambda _: 1),
    )
    _add(
        "entropy-sign",
        {_family},
        "The entropy is a penalty here. Subtract α log π′; do not add it.",
        _bonus_moved(_bonus, lambda x: -x.gamma * ~x.masked),
    )
    _add(
        "entropy-unweighted",
        {_family},
        "log π′ is not multiplied by α.",
        _bonus_moved(_bonus, lambda x: x.gamma * ~x.masked / (x.rollout.alpha or 1)),
    )
_add(
    "ratio-unclipped",
    {"vtrace"},
    "An importance ratio is not truncated. Use min(rho_max, ρ) in δ, min(c_max, ρ) in the trace.",
    _changed_rollout(lambda r: r._replace(rho_max=np.inf, c_max=np.inf)),
    _changed_rollout(lambda r: r._replace(rho_max=np.inf)),
    _changed_rollout(lambda r: r._replace(c_max=np.inf)),
)
_add(
    "wrong-clip",
    {"vtrace"},
    "The two thresholds are confused. `rho_max` truncates the ratio in δ, and `c_max` the trace.",
    _changed_rollout(lambda r: r._replace(rho_max=r.c_max, c_max=r.rho_max)),
    _changed_rollout(lambda r: r._replace(c_max=r.rho_max)),
    _changed_rollout(lambda r: r._replace(rho_max=r.c_max)),
)
_add(
    "ratio-inverted",
    {"vtrace"},
    "The ratio is μ/π. Use exp(log_rhos), which is the target policy's over the behaviour's.",
    _changed_rollout(lambda r: r._replace(q_online=-r.q_online)),
)
_add(
    "reset-observation",
    _V,
    "After a truncation it bootstraps from the next episode's first state. Use the value of "
    "the final observation, from before the reset.",
    *(partial(_next_row_value, also_last=x) for x in (False, True)),
)
_add(
    "stale-state",
    _V,
    "It bootstraps from the current state. Use the next state's value.",
    _next_value(lambda r: r.values),
)
_add(
    "stale-state",
    {"n-step"},
    "It bootstraps from the state after the window's first step. Use the one after its last.",
    _value_after_first_step,
)
_add(
    "timeout-own-value",
    _V,
    "At a truncation it bootstraps from V(s), not V(s′). Use the final observation's value.",
    *(partial(_own_value_at_timeouts, overrides_termination=x) for x in (False, True)),
)
_add(
    "stale-last-value",
    _V,
    "At the rollout's last step it bootstraps from V(s), not V(s′). Evaluate the observation "
    "that comes after that step.",
    *_last_value(lambda rollout: rollout.values[-1]),
)
_add(
    "no-last-value",
    _V,
    "It treats the end of the rollout as the end of an episode. Bootstrap from V(s′) there.",
    *_last_value(lambda _: 0),
)
_add(
    "no-terminal-mask",
    _BOOTSTRAPS,
    "It bootstraps past the end of an episode. Multiply the next value by (1 − terminated).",
    lambda x: x._replace(masked=np.zeros_like(x.masked)),
)
_add(
    "no-terminal-mask",
    _V,
    "It bootstraps when an episode ends on the rollout's last step. Mask that value too.",
    _last_flag(lambda _: False),
)
_add(
    "truncation-as-termination",
    _BOOTSTRAPS,
    "It does not bootstrap when a time limit cuts an episode short. Mask the next value with "
    "`terminated` alone, and value the final observation.",
    lambda x: x._replace(masked=x.rollout.ended),
)
_add(
    "truncation-hides-termination",
    _BOOTSTRAPS,
    "It bootstraps when both flags are set. An episode that terminates on its last allowed "
    "step has still terminated: mask with `terminated` alone.",
    lambda x: x._replace(masked=x.masked & ~x.rollout.truncated),
)
_add(
    "flags-swapped",
    _BOOTSTRAPS,
    "It masks with `truncated`. Gymnasium's order is terminated, then truncated.",
    lambda x: x._replace(masked=x.rollout.truncated),
)
_add(
    "mask-inverted",
    _ALL,
    "It multiplies by the flag. Multiply by 1 minus the flag.",
    lambda x: x._replace(masked=~x.masked),
    lambda x: x._replace(masked=~x.masked, cut=~x.cut),
)
_add(
    "flags-shifted",
    _ALL,
    "Each step is masked with the next step's flag. Use the flag that this step returned.",
    *_shifts(("masked", "cut"), -1),
    *_single_flag_shifts(-1),
)
_add(
    "flags-shifted",
    _ALL,
    "Each step is masked with the previous step's flag. Use the flag that this step returned; "
    "an array that marks where episodes start holds it at t + 1.",
    *_shifts(("masked", "cut"), 1),
    *_single_flag_shifts(1),
)
_add(
    "flags-shifted",
    _V,
    "The rollout's last step is masked with the flag from before it. Use the flag that this "
    "step returned, which the buffer does not hold yet.",
    _last_flag(lambda masked: masked[-2] if len(masked) > 1 else False),
)
_add(
    "flags-shifted",
    {"n-step"},
    "The next value is masked with the flag of the window's first step. Use that of its last.",
    _masked_by_first_step,
)
_add(
    "carry-not-cut",
    {*_SUMS, "vtrace"},
    "The sum runs on into the next episode. Stop it after a termination and after a "
    "truncation: multiply what is carried by (1 − terminated)(1 − truncated).",
    *_UNCUT,
)
_add(
    "carry-not-cut",
    {"lambda-returns"},
    "After a truncation the return runs on into the next episode. Start again from V(s′) there.",
    _return_crosses_truncation,
)
_add(
    "n-step-crosses-end",
    {"n-step"},
    "The window takes in the next episode. Stop it at the first termination or truncation.",
    *_UNCUT,
    _masked_by_any_end,
)
_add(
    "n-step-exponent",
    {"n-step"},
    "The next value is discounted by the wrong power of γ. Use γᵐ, where m is the number of "
    "rewards summed, which is less than n near an end.",
    lambda x: x._replace(exponent=lambda _: 1),
    lambda x: x._replace(exponent=lambda _: x.n),
    lambda x: x._replace(exponent=lambda m: m - 1),
    lambda x: x._replace(exponent=lambda m: m + 1),
    lambda x: x._replace(exponent=lambda _: 0),
)
_add(
    "n-step-length",
    {"n-step"},
    "The window is one step too long or too short. It holds n rewards.",
    lambda x: x._replace(n=x.n + 1),
    lambda x: x._replace(n=max(1, x.n - 1)),
)
_add(
    "reward-late",
    _ALL,
    "Each step gets the previous step's reward. Use the reward that this step returned.",
    *_shifts(("rewards",), 1)[:3],
)
_add(
    "reward-early",
    _ALL,
    "Each step gets the next step's reward. Use the reward that this step returned.",
    *_shifts(("rewards",), -1),
)
_add(
    "reward-masked",
    _ALL,
    "The mask also removes an episode's last reward. Mask only what comes after the reward.",
    lambda x: x._replace(rewards=x.rewards * ~x.masked),
    lambda x: x._replace(rewards=x.rewards * ~x.cut),
)
_add(
    "reward-clipped",
    _ALL,
    "Rewards are clipped to [−1, 1], or to their sign, which changes what is optimal.",
    lambda x: x._replace(rewards=x.rewards.clip(-1, 1)),
    lambda x: x._replace(rewards=np.sign(x.rewards)),
)
_add(
    "reward-as-value",
    _ALL,
    "There is no future term. Add the discounted value of what follows.",
    lambda x: x._replace(gamma=0),
)
_add(
    "reward-as-value",
    {*_GAE, "n-step"},
    "It never bootstraps. Add the discounted value of the next state.",
    lambda x: x._replace(masked=np.ones_like(x.masked)),
)
_add(
    "carry-without-discount",
    _GAE,
    "The sum is carried with λ. Carry it with γλ.",
    lambda x: x._replace(lam=x.lam / (x.gamma or 1)),
)
_add(
    "wrong-discount",
    _ALL,
    "It discounts by {}, whatever `b.gamma` is. Pass `b.gamma` on, or give the check `gamma=`.",
    fitted="gamma",
)
_add(
    "wrong-discount",
    _GAE,
    "The next value in δ is not discounted. δ is r + γ(1 − terminated) V(s′) − V(s).",
    lambda x: x._replace(gamma=1, lam=x.gamma * x.lam),
)
_add(
    "wrong-discount",
    _ALL,
    "It discounts by γ². Multiply by γ once for each step.",
    lambda x: x._replace(gamma=x.gamma**2),
)
_add(
    "wrong-discount",
    _ALL,
    "A step's own reward is discounted. Discount only what comes after it.",
    lambda x: x._replace(rewards=x.gamma * x.rewards),
)
_add(
    "wrong-discount",
    {"n-step"},
    "The window's rewards are not discounted. Weigh the one k steps on by γᵏ.",
    _undiscounted_window,
)
_add(
    "wrong-lambda",
    _GAE,
    "It uses λ = {}, whatever `b.lam` is. Pass `b.lam` on, or give the check `lam=`.",
    fitted="lam",
)
_add(
    "gamma-lambda-swapped",
    _GAE,
    "γ and λ have each other's place. UpdateCheck the order of the arguments.",
    lambda x: x._replace(gamma=x.lam, lam=x.gamma),
)
_add(
    "summed-forwards",
    _SUMS,
    "The sum runs from the first step, so it adds up the past. Start from the last step.",
    _summed_forwards,
)
_add(
    "time-reversed",
    {*_SUMS, "n-step"},
    "The right numbers come last step first. Reverse them.",
    _result(lambda y, _: y[::-1]),
)
_add(
    "return-for-advantage",
    {"gae"},
    "These are λ-returns, which train the critic. Advantages are these minus V(s).",
    _result(lambda y, x: y + x.rollout.values),
)
_add(
    "error-for-target",
    _V - {"gae"},
    "V(s) has been subtracted, so these are errors or advantages. Return the target itself.",
    _result(lambda y, x: y - x.rollout.values),
)
_add(
    "normalized",
    _SUMS,
    "The results are scaled to mean 0 and deviation 1. That suits a policy's loss, but never a "
    "critic's target. UpdateCheck them before that step.",
    _result(lambda y, _: standardized(y, 0)),
    _result(lambda y, _: standardized(y, 1)),
)
_add(
    "target-from-normalized",
    {"lambda-returns"},
    "The critic's targets are V(s) plus advantages that were normalized, so they are not returns. "
    "Add V(s) first, and normalize only for the policy's loss.",
    _result(lambda y, x: x.rollout.values + standardized(y - x.rollout.values, 0)),
    _result(lambda y, x: x.rollout.values + standardized(y - x.rollout.values, 1)),
)
_add(
    "integer-array",
    _ALL,
    "The results have lost their fractions. Store them in an array of floats.",
    _result(lambda y, _: np.trunc(y)),
)
_add("sign", _ALL, "The right numbers have the wrong sign.", _result(lambda y, _: -y))
_add(
    "sign",
    _ALL,
    "The rewards have the wrong sign. A cost is paid as a negative reward.",
    lambda x: x._replace(rewards=-x.rewards),
)
