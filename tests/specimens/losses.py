"""Targets and losses as libraries write them, and bugs to plant in them.

Each function takes arrays or tensors alike. `SLIPS` lists the id that a bug should get, the right
function, and pairs of old and new source text.
"""

import numpy as np


def library(x):
    if isinstance(x, np.ndarray):
        return np
    import torch

    return torch


def stop(x):
    return x.detach() if hasattr(x, "detach") else x


def sac_target(b):
    q = library(b.rewards).minimum(b.next_q1, b.next_q2)
    bonus = -b.alpha * b.next_log_prob
    return stop(b.rewards + b.gamma * (1 - b.terminated) * (q + bonus))


def td3_target(b):
    q = library(b.rewards).minimum(b.next_q1, b.next_q2)
    return stop(b.rewards + b.gamma * ~b.terminated * q)


def discrete_sac_target(b):
    soft_q = b.next_q - b.alpha * library(b.rewards).log(b.next_policy)
    return stop(b.rewards + b.gamma * (1 - b.terminated) * (b.next_policy * soft_q).sum(1))


def lambda_returns(b):
    returns, later = [], b.next_values[-1]
    for t in reversed(range(len(b.rewards))):
        later = b.next_values[t] if b.truncated[t] else later
        mixed = (1 - b.lam) * b.next_values[t] + b.lam * later
        later = b.rewards[t] + b.gamma * (1 - b.terminated[t]) * mixed
        returns.insert(0, stop(later))
    return returns


def vtrace(b):
    xp = library(b.rewards)
    ratio, discounts = xp.exp(b.log_rhos), b.gamma * ~b.terminated
    rho, c = ratio.clip(max=b.rho_max), ratio.clip(max=b.c_max)
    deltas = rho * (b.rewards + discounts * b.next_values - b.values)
    carry, vs, advantages = 0, [], []
    for t in reversed(range(len(deltas))):
        carry = carry * ~(b.terminated[t] | b.truncated[t])
        advantages.insert(0, stop(deltas[t] + rho[t] * b.gamma * carry))
        carry = deltas[t] + b.gamma * c[t] * carry
        vs.insert(0, stop(b.values[t] + carry))
    return vs, advantages


def c51(b):
    xp, atoms = library(b.rewards), len(b.support)
    moved = b.rewards[:, None] + b.gamma * (1 - b.terminated[:, None]) * b.support
    place = (moved.clip(b.v_min, b.v_max) - b.v_min) / (b.support[1] - b.support[0])
    low, high = xp.floor(place).clip(0, atoms - 1), xp.ceil(place).clip(0, atoms - 1)
    to_low, to_high = high + (low == high) - place, place - low
    slots = xp.arange(atoms)
    shares = to_low[..., None] * (low[..., None] == slots)
    shares = shares + to_high[..., None] * (high[..., None] == slots)
    return stop((b.next_probs[..., None] * shares).sum(1))


def squashed(b):
    xp = library(b.mean)
    gaussian = -((b.pre_squash - b.mean) ** 2) / (2 * xp.exp(2 * b.log_std)) - b.log_std - 0.9189385
    return (gaussian - xp.log(1 - b.action**2 + 1e-6)).sum(1)


def squashed_and_scaled(b):
    xp = library(b.mean)
    gaussian = -(b.noise**2) / 2 - b.log_std - 0.9189385
    return (gaussian - xp.log(b.action_scale * (1 - b.action**2) + 1e-6)).sum(1)[:, None]


def smoothed(b):
    noise = (b.noise * b.policy_noise).clip(-b.noise_clip, b.noise_clip) * b.action_scale
    return (b.next_action + noise).clip(b.low, b.high)


def reinforce(b):
    return -(b.log_probs * b.advantages).mean() - b.entropy_weight * b.entropy.mean()


def ppo(b):
    xp, advantages = library(b.log_probs), b.advantages
    ratio = xp.exp(b.log_probs - b.old_log_probs)
    clipped = ratio.clip(1 - b.clip, 1 + b.clip)
    objective = xp.minimum(ratio * advantages, clipped * advantages)
    return -objective.mean() - b.entropy_weight * b.entropy.mean()


def ppo_normalized(b):
    b.advantages = (b.advantages - b.advantages.mean()) / (b.advantages.std() + 1e-8)
    return ppo(b)


def rloo(b):
    rewards = b.rewards - b.kl_weight * ((b.old_log_probs - b.ref_log_probs) * b.mask).sum(1)
    advantages = rewards - (rewards.sum() - rewards) / (len(rewards) - 1)
    return -(advantages * (b.log_probs * b.mask).sum(1)).mean()


def dr_grpo(b):
    xp, mask = library(b.mask), b.mask
    advantages = (b.rewards - b.rewards.mean())[:, None]
    ratio = xp.exp(b.log_probs - b.old_log_probs)
    d = b.ref_log_probs - b.log_probs
    losses = -ratio * advantages + b.kl_weight * d**2 / 2
    return (losses * mask).mean()


RIGHT = {
    sac_target: ("check_td_target", {"rule": "soft"}),
    td3_target: ("check_td_target", {"rule": "clipped-double-q"}),
    discrete_sac_target: ("check_td_target", {"rule": "discrete-soft"}),
    lambda_returns: ("check_lambda_returns", {}),
    vtrace: ("check_vtrace", {}),
    c51: ("check_categorical_target", {}),
    squashed: ("check_squashed_log_prob", {}),
    squashed_and_scaled: ("check_squashed_log_prob", {}),
    smoothed: ("check_target_action", {}),
    reinforce: ("check_policy_loss", {}),
    ppo: ("check_policy_loss", {"rule": "ppo"}),
    ppo_normalized: ("check_policy_loss", {"rule": "ppo"}),
    rloo: ("check_sequence_loss", {}),
    dr_grpo: ("check_sequence_loss", {}),
}

_MEAN, _CENTRED = "(losses * mask).mean()", "(b.rewards - b.rewards.mean())"
_HALVES = "sum((losses * mask)[x].sum() / mask[x].sum() for x in (slice(2), slice(2, 4)))"
_PADDED = "(b.rewards[:, None] * mask - (b.rewards[:, None] * mask).mean())"

SLIPS = [
    ("larger-critic", sac_target, "minimum", "maximum"),
    ("larger-critic", td3_target, "minimum", "maximum"),
    ("no-entropy", sac_target, "(q + bonus)", "q"),
    ("no-entropy", discrete_sac_target, "b.alpha *", "0 *"),
    ("entropy-not-masked", sac_target, "(q + bonus)", "q + b.gamma * bonus"),
    ("entropy-not-discounted", sac_target, "(q + bonus)", "q + (1 - b.terminated) * bonus"),
    ("entropy-sign", sac_target, "q + bonus", "q - bonus"),
    ("no-terminal-mask", sac_target, "(1 - b.terminated)", "1"),
    ("carry-not-cut", lambda_returns, "if b.truncated[t]", "if False"),
    ("carry-not-cut", vtrace, "b.terminated[t] | b.truncated[t]", "b.terminated[t]"),
    ("no-terminal-mask", vtrace, "b.gamma * ~b.terminated", "b.gamma"),
    ("ratio-unclipped", vtrace, "ratio.clip(max=b.c_max)", "ratio"),
    ("mass-lost-on-atom", c51, " + (low == high)", ""),
    ("no-terminal-mask", c51, "(1 - b.terminated[:, None])", "1"),
    ("no-tanh-correction", squashed, "- xp.log", "- 0 * xp.log"),
    ("tanh-twice", squashed, "b.action", "xp.tanh(b.action)"),
    ("tanh-twice", squashed_and_scaled, "b.action**", "xp.tanh(b.action)**"),
    ("log-prob-not-summed", squashed, ".sum(1)", ""),
    ("log-prob-not-summed", squashed, ".sum(1)", ".mean(1)"),
    ("target-noise-unscaled", smoothed, " * b.action_scale", ""),
    ("target-noise-unclamped", smoothed, ".clip(-b.noise_clip, b.noise_clip)", ""),
    ("sign", reinforce, "-(b.log", "(b.log"),
    ("max-for-min", ppo, "minimum", "maximum"),
    ("ratio-inverted", ppo, "b.log_probs - b.old_log_probs", "b.old_log_probs - b.log_probs"),
    ("ratio-not-stopped", ppo, "b.old_log_probs", "b.log_probs"),
    ("entropy-sign", ppo, "- b.entropy_weight", "+ b.entropy_weight"),
    ("advantages-misaligned", ppo, "b.advantages", "library(b.advantages).roll(b.advantages, 1)"),
    ("length-normalization", dr_grpo, _MEAN, "((losses * mask).sum(1) / mask.sum(1)).mean()"),
    ("token-normalization", dr_grpo, _MEAN, "(losses * mask).sum() / mask.sum()"),
    ("std-normalization", dr_grpo, _CENTRED, f"({_CENTRED} / (b.rewards.std() + 1e-4))"),
    ("k3-estimator", dr_grpo, "d**2 / 2", "(xp.exp(d) - d - 1)"),
    ("k1-as-loss", dr_grpo, "d**2 / 2", "-d"),
    ("padding-in-loss", dr_grpo, _MEAN, "losses.mean()"),
    ("padding-in-advantage", dr_grpo, f"{_CENTRED}[:, None]", _PADDED),
    ("end-token-masked", dr_grpo, "), b.mask", "), b.mask * (b.tokens != b.eos_token)"),
    ("micro-batch-mean", dr_grpo, _MEAN, _HALVES),
    ("wrong-baseline", dr_grpo, "b.rewards.mean()", "xp.roll(b.rewards, 1)"),
    ("padding-in-advantage", rloo, "b.ref_log_probs) * b.mask)", "b.ref_log_probs))"),
    ("kl-sign", rloo, "- b.kl_weight", "+ b.kl_weight"),
    ("zero-deviation", dr_grpo, _CENTRED, f"({_CENTRED} / b.rewards.std())"),
]
# These leave every value as it is.
GRADIENT_SLIPS = [
    ("target-not-detached", sac_target, "stop(", "("),
    ("target-not-detached", vtrace, "stop(b.values", "(b.values"),
    ("target-not-detached", c51, "stop(", "("),
    ("correction-detached", squashed, "b.action", "stop(b.action)"),
    ("entropy-detached", ppo, "b.entropy.mean()", "stop(b.entropy).mean()"),
    ("policy-detached", reinforce, "b.log_probs", "stop(b.log_probs)"),
    ("kl-detached", dr_grpo, "d**2", "stop(d)**2"),
    ("no-gradient", dr_grpo, "b.old_log_probs", "b.log_probs"),
]
UNKNOWN_SLIPS = [
    (sac_target, "q + bonus", "q + bonus * 0.5"),
    (c51, "b.gamma *", "b.gamma**3 *"),
    (squashed, "b.action**2", "abs(b.action)"),
    (ppo, "1 + b.clip", "1 + 2 * b.clip"),
    (dr_grpo, "b.rewards.mean()", "b.rewards.max()"),
]
