"""Targets and losses as libraries write them, for the checks that need no training.

Each function takes the batch `b` of tensors. A case is a function, with edits if it has a bug.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.nn.functional import softplus

from benchmarks.held_out.agents import replaced


@dataclass(frozen=True)
class Case:
    """A function for `mdpc.testing.<check>`, which is also given `framework="torch"`."""

    check: str
    options: dict
    source: Callable
    description: str = ""
    kind: str = "right"  # or "bug", or "choice" for a published objective that is not the return
    edits: tuple[tuple[str, str], ...] = ()

    @property
    def function(self):
        names = dict(inspect.unwrap(self.source).__globals__)
        exec(replaced(inspect.getsource(self.source), self.edits), names)
        return names[self.source.__name__]

    def edit(self, description, *texts, kind="bug"):
        """This case with `texts`, which are old, new, old, new…, replaced."""
        edits = tuple(zip(texts[::2], texts[1::2], strict=True))
        return replace(self, description=description, kind=kind, edits=self.edits + edits)


def alive(b):
    return 1 - b.terminated.to(b.rewards.dtype)


def continues(b):
    return alive(b) * (1 - b.truncated.to(b.rewards.dtype))


@torch.no_grad()
def soft_target(b):
    value = torch.min(b.next_q1, b.next_q2)
    bonus = -b.alpha * b.next_log_prob
    return b.rewards + b.gamma * alive(b) * (value + bonus)


def stacked_soft_target(b):
    values = torch.stack([b.next_q1, b.next_q2], dim=-1).amin(dim=-1) - b.alpha * b.next_log_prob
    return torch.where(b.terminated.bool(), b.rewards, b.rewards + b.gamma * values).detach()


@torch.no_grad()
def discrete_soft_target(b):
    value = (b.next_policy * b.next_q).sum(dim=-1)
    bonus = b.alpha * torch.special.entr(b.next_policy).sum(dim=-1)
    return b.rewards + b.gamma * alive(b) * (value + bonus)


def reinforce_loss(b):
    advantages = b.advantages.detach()
    return -(b.log_probs * advantages).mean() - b.entropy_weight * b.entropy.mean()


def ppo_loss(b):
    advantages = b.advantages.detach()
    ratio = torch.exp(b.log_probs - b.old_log_probs.detach())
    clipped = torch.clamp(ratio, 1 - b.clip, 1 + b.clip)
    surrogate = torch.min(advantages * ratio, advantages * clipped)
    return -surrogate.mean() - b.entropy_weight * b.entropy.mean()


def negated_ppo_loss(b):
    ratio, cost = (b.log_probs - b.old_log_probs.detach()).exp(), -b.advantages.detach()
    worse = torch.max(cost * ratio, cost * ratio.clamp(1 - b.clip, 1 + b.clip))
    return (worse - b.entropy_weight * b.entropy).mean()


def squashed_log_prob(b):
    gaussian = Normal(b.mean, b.log_std.exp()).log_prob(b.pre_squash)
    correction = 2 * (math.log(2) - b.pre_squash - softplus(-2 * b.pre_squash))
    return (gaussian - correction).sum(dim=-1)


def transformed_log_prob(b):
    tanh = TanhTransform(cache_size=1)
    policy = TransformedDistribution(Normal(b.mean, b.log_std.exp()), tanh, validate_args=False)
    return policy.log_prob(tanh(b.pre_squash)).sum(dim=-1)


@torch.no_grad()
def scattered_projection(b):
    atoms, probs = torch.as_tensor(b.support), b.next_probs
    moved = b.rewards[:, None] + b.gamma * alive(b)[:, None] * atoms
    position = ((moved - atoms[0]) / (atoms[1] - atoms[0])).clamp(0, len(atoms) - 1)
    lower, upper = position.floor(), position.ceil()
    below, above = (upper + (lower == upper) - position) * probs, (position - lower) * probs
    target = torch.zeros_like(below).scatter_add(1, lower.long(), below)
    return target.scatter_add(1, upper.long(), above)


@torch.no_grad()
def dense_projection(b):
    atoms = torch.as_tensor(b.support)
    moved = (b.rewards[:, None] + b.gamma * alive(b)[:, None] * atoms).clamp(atoms[0], atoms[-1])
    distance = (moved[:, None, :] - atoms[None, :, None]).abs() / (atoms[1] - atoms[0])
    return ((1 - distance).clamp(0, 1) * b.next_probs[:, None, :]).sum(dim=-1)


@torch.no_grad()
def lambda_returns(b):
    returns, later = [], b.next_values[-1]
    for t in reversed(range(len(b.rewards))):
        lam = b.lam * continues(b)[t]
        later = b.rewards[t] + b.gamma * alive(b)[t] * ((1 - lam) * b.next_values[t] + lam * later)
        returns.append(later)
    return torch.stack(returns[::-1])


@torch.no_grad()
def vtrace(b):
    rhos = b.log_rhos.exp()
    deltas = rhos.clamp(max=b.rho_max) * (b.rewards + b.gamma * alive(b) * b.next_values - b.values)
    traces = b.gamma * continues(b) * getattr(b, "lam", 1) * rhos.clamp(max=b.c_max)
    corrections, carried = torch.zeros_like(deltas), 0.0
    for t in reversed(range(len(deltas))):
        corrections[t] = carried = deltas[t] + traces[t] * carried
    return b.values + corrections


def sequence_loss(b):
    """REINFORCE with a leave-one-out baseline, and the KL penalty in the reward."""
    mask, size = b.mask.to(b.log_probs.dtype), len(b.rewards)
    log_ratio = b.log_probs - b.ref_log_probs.detach()
    scores = b.rewards - b.kl_weight * (log_ratio * mask).sum(dim=1).detach()
    advantages = scores - (scores.sum() - scores) / (size - 1)
    per_token = -advantages[:, None] * b.log_probs
    return (per_token * mask).sum(dim=1).mean()


SOFT = Case("check_td_target", {"rule": "soft"}, soft_target)
STACKED = replace(SOFT, source=stacked_soft_target)
DISCRETE = Case("check_td_target", {"rule": "discrete-soft"}, discrete_soft_target)
REINFORCE = Case("check_policy_loss", {"rule": "reinforce"}, reinforce_loss)
PPO = Case("check_policy_loss", {"rule": "ppo"}, ppo_loss)
NEGATED = replace(PPO, source=negated_ppo_loss)
SQUASHED = Case("check_squashed_log_prob", {}, squashed_log_prob)
SCATTERED = Case(
    "check_categorical_target", {"support": np.linspace(-5, 5, 11)}, scattered_projection
)
DENSE = replace(SCATTERED, source=dense_projection, options={"support": np.linspace(-10, 10, 51)})
LAMBDA = Case("check_lambda_returns", {}, lambda_returns)
VTRACE = Case("check_vtrace", {}, vtrace)
SEQUENCE = Case("check_sequence_loss", {}, sequence_loss)

BONUS = "alive(b) * (value + bonus)"
CORRECTION = "2 * (math.log(2) - b.pre_squash - softplus(-2 * b.pre_squash))"
BASELINE = "scores - (scores.sum() - scores) / (size - 1)"
REDUCTION = "(per_token * mask).sum(dim=1).mean()"
KL_IN_REWARD = " - b.kl_weight * (log_ratio * mask).sum(dim=1).detach()"
PER_TOKEN = "-advantages[:, None] * b.log_probs"

CASES = [
    SOFT,
    STACKED,
    DISCRETE,
    REINFORCE,
    PPO,
    NEGATED,
    SQUASHED,
    SCATTERED,
    DENSE,
    LAMBDA,
    VTRACE,
    SEQUENCE,
    replace(SQUASHED, source=transformed_log_prob),
    SQUASHED.edit(
        "1e-6 inside the logarithm",
        CORRECTION,
        "torch.log(1 - b.pre_squash.tanh() ** 2 + 1e-6)",
        kind="right",
    ),
    DISCRETE.edit(
        "a guarded logarithm",
        "torch.special.entr(b.next_policy)",
        "(-b.next_policy * torch.log(b.next_policy + (b.next_policy == 0) * 1e-8))",
        kind="right",
    ),
    PPO.edit(
        "the bound by the advantage's sign",
        "advantages * clipped",
        "advantages * (1 + b.clip * advantages.sign())",
        kind="right",
    ),
    SEQUENCE.edit(
        "the group's mean, rescaled",
        BASELINE,
        "(scores - scores.mean()) * size / (size - 1)",
        kind="right",
    ),
    SEQUENCE.edit("no baseline", BASELINE, "scores", kind="right"),
    SEQUENCE.edit(
        "a ratio for each token",
        PER_TOKEN,
        "-advantages[:, None] * (b.log_probs - b.old_log_probs.detach()).exp()",
        kind="right",
    ),
    SEQUENCE.edit(
        "length normalisation",
        REDUCTION,
        "((per_token * mask).sum(dim=1) / mask.sum(dim=1)).mean()",
        kind="choice",
    ),
    SEQUENCE.edit(
        "divides by the group's deviation",
        BASELINE,
        "(scores - scores.mean()) / (scores.std() + 1e-4)",
        kind="choice",
    ),
    SEQUENCE.edit(
        "k3 as a loss",
        KL_IN_REWARD,
        "",
        PER_TOKEN,
        f"{PER_TOKEN} + b.kl_weight * ((-log_ratio).exp() + log_ratio - 1)",
        kind="choice",
    ),
    SOFT.edit("entropy not masked at the end", BONUS, "(alive(b) * value + bonus)"),
    DISCRETE.edit("entropy not masked at the end", BONUS, "(alive(b) * value + bonus)"),
    SOFT.edit("entropy not discounted", BONUS, "alive(b) * value + alive(b) * bonus"),
    DISCRETE.edit("entropy not discounted", BONUS, "alive(b) * value + alive(b) * bonus"),
    STACKED.edit("entropy left out of the target", " - b.alpha * b.next_log_prob", ""),
    DISCRETE.edit("entropy left out of the target", " + bonus", ""),
    SOFT.edit("the entropy's sign in the target", "-b.alpha", "b.alpha"),
    SOFT.edit("the larger critic", "torch.min", "torch.max"),
    STACKED.edit("the larger critic", "amin", "amax"),
    STACKED.edit("the target is not detached", ".detach()", ""),
    SQUASHED.edit("no tanh correction", "gaussian - correction", "gaussian"),
    SQUASHED.edit(
        "tanh twice in the correction", CORRECTION, "torch.log(1 - b.action.tanh() ** 2 + 1e-6)"
    ),
    SQUASHED.edit("the correction's sign", "gaussian - correction", "gaussian + correction"),
    SQUASHED.edit("log density not summed", ".sum(dim=-1)", ""),
    SQUASHED.edit("log density averaged, not summed", ".sum(dim=-1)", ".mean(dim=-1)"),
    PPO.edit("max for min", "torch.min", "torch.max"),
    NEGATED.edit("max for min (min of the negated terms)", "torch.max", "torch.min"),
    PPO.edit(
        "the ratio inverted",
        "b.log_probs - b.old_log_probs.detach()",
        "b.old_log_probs.detach() - b.log_probs",
    ),
    PPO.edit(
        "the old log probability is not stopped", "b.old_log_probs.detach()", "b.old_log_probs"
    ),
    NEGATED.edit(
        "the old log probability is the new one, detached",
        "b.old_log_probs.detach()",
        "b.log_probs.detach()",
    ),
    PPO.edit("the ratio is not clipped", "torch.clamp(ratio, 1 - b.clip, 1 + b.clip)", "ratio"),
    PPO.edit("the entropy's sign", "- b.entropy_weight", "+ b.entropy_weight"),
    NEGATED.edit("the entropy's sign", "- b.entropy_weight", "+ b.entropy_weight"),
    REINFORCE.edit("the entropy's sign", "- b.entropy_weight", "+ b.entropy_weight"),
    REINFORCE.edit(
        "a stray detach on the entropy", "b.entropy.mean()", "b.entropy.mean().detach()"
    ),
    PPO.edit(
        "advantages out of step by one", "b.advantages.detach()", "b.advantages.detach().roll(1)"
    ),
    NEGATED.edit(
        "advantages out of step: shuffled",
        "b.advantages.detach()",
        "b.advantages.detach()[np.random.default_rng(0).permutation(len(b.advantages))]",
    ),
    REINFORCE.edit(
        "advantages out of step: (B, 1) against (B,)",
        "b.advantages.detach()",
        "b.advantages.detach()[:, None]",
    ),
    LAMBDA.edit(
        "critic targets from normalised advantages",
        "return torch.stack(returns[::-1])",
        "a = torch.stack(returns[::-1]) - b.values;"
        " return b.values + (a - a.mean()) / (a.std() + 1e-8)",
    ),
    LAMBDA.edit("the trace crosses a truncation", "b.lam * continues(b)[t]", "b.lam"),
    SCATTERED.edit("mass lost where a target falls on an atom", " + (lower == upper)", ""),
    SCATTERED.edit("the bootstrap crosses an episode's end", " * alive(b)[:, None]", ""),
    DENSE.edit("the bootstrap crosses an episode's end", " * alive(b)[:, None]", ""),
    VTRACE.edit("the bootstrap crosses an episode's end", " * alive(b)", ""),
    VTRACE.edit("the trace crosses an episode's end", " * continues(b)", ""),
    VTRACE.edit("the trace crosses a truncation", "continues(b)", "alive(b)"),
    SEQUENCE.edit("padding in the loss", "(per_token * mask)", "per_token"),
    SEQUENCE.edit("padding in the advantage, by the KL penalty", "(log_ratio * mask)", "log_ratio"),
    SEQUENCE.edit(
        "the end token masked",
        REDUCTION,
        "(per_token * (mask.cumsum(dim=1) < mask.sum(dim=1, keepdim=True))).sum(dim=1).mean()",
    ),
    SEQUENCE.edit(
        "k1 as a loss", KL_IN_REWARD, "", PER_TOKEN, f"{PER_TOKEN} + b.kl_weight * log_ratio"
    ),
    SEQUENCE.edit(
        "a mean over tokens for each micro-batch",
        REDUCTION,
        "sum((x * m).sum() / m.sum() for x, m in zip(per_token.chunk(2), mask.chunk(2))) / 2",
    ),
    SEQUENCE.edit(
        "a baseline from the wrong samples: its micro-batch",
        BASELINE,
        "torch.cat([part - part.mean() for part in scores.chunk(2)])",
    ),
    SEQUENCE.edit(
        "a baseline from the wrong samples: its neighbour's",
        BASELINE,
        "scores - ((scores.sum() - scores) / (size - 1)).roll(1)",
    ),
    SEQUENCE.edit(
        "a baseline from the wrong samples: the one before it", BASELINE, "scores - scores.roll(1)"
    ),
]
