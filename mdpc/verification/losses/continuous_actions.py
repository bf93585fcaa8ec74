"""The log density of SAC's squashed Gaussian policy, and TD3's smoothed target action.

They are from Haarnoja et al. (2018), appendix C, and Fujimoto et al. (2018), section 5.3.
"""

from collections.abc import Collection
from types import ModuleType

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.batches import Batch, Fields
from mdpc.verification.losses.check import Formula, add_mistake

_SHAPES = ((4, 2), (5, 1), (6, 3))


def _bounds(random: np.random.Generator, dimensions: int) -> dict[str, Array]:
    """Lopsided bounds, which are 1 wide or 2 wide in no dimension."""
    scale = random.permutation([0.25, 2, 3])[:dimensions]
    bias = random.choice([-0.5, 0.75, 1], dimensions) * scale
    return {"action_scale": scale, "action_bias": bias, "low": bias - scale, "high": bias + scale}


def density_batches(seed: int) -> list[Fields]:
    """Samples stay within ±2, where the usual ε inside the logarithm makes no difference."""
    random = np.random.default_rng(seed)
    return [
        {
            "mean": random.uniform(-0.8, 0.8, shape),
            "log_std": random.uniform(-1.5, -0.3, shape),
            "noise": random.uniform(-1.6, 1.6, shape),
            **_bounds(random, shape[1]),
        }
        for shape in _SHAPES
    ]


def _reparameterize(b: Batch, library: ModuleType) -> None:
    b.pre_squash = b.mean + library.exp(b.log_std) * b.noise
    b.action = library.tanh(b.pre_squash)


def _log_density(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    sample = (held if "sample-detached" in bugs else b).pre_squash
    log_std = b.log_std / 2 if "std as variance" in bugs else b.log_std
    log_std = 2 * log_std if "variance as std" in bugs else log_std
    point = np.tanh(sample) if "density-at-action" in bugs else sample
    point = held.pre_squash if "Gaussian's sample detached" in bugs else point
    gaussian = -(((point - b.mean) / np.exp(log_std)) ** 2) / 2 - log_std - np.log(2 * np.pi) / 2
    action = np.tanh(held.pre_squash if "correction-detached" in bugs else sample)
    slope = 1 - (np.tanh(action) if "tanh-twice" in bugs else action) ** 2
    correction = np.log(slope * b.action_scale if "scaled" in bugs else slope)
    correction = correction * (-1 if "tanh-correction-sign" in bugs else 1)
    correction = correction * ("no-tanh-correction" not in bugs)
    if "correction broadcast" in bugs:
        return np.asarray(gaussian.sum(axis=1, keepdims=True) - correction)
    if "correction averaged" in bugs:
        return np.asarray(gaussian.sum(axis=1) - correction.mean(axis=1))
    terms = gaussian - correction
    if "not summed" in bugs or "first dimension" in bugs:
        return np.asarray(terms if "not summed" in bugs else terms[:, 0])
    total = terms.sum() if "batch summed" in bugs else terms.sum(axis=1)
    return np.asarray(terms.mean(axis=1) if "averaged" in bugs else total)


def smoothing_batches(seed: int) -> list[Fields]:
    """Actions lie near their bounds and noise passes its clip, so that both clips matter."""
    random, made = np.random.default_rng(seed), list[Fields]()
    for (steps, dimensions), deviation in zip(_SHAPES, (0.2, 0.25, 0.4), strict=True):
        bounds, shape = _bounds(random, dimensions), (8 * steps, dimensions)
        action = bounds["action_bias"] + bounds["action_scale"] * random.uniform(-1, 1, shape)
        drawn = {"next_action": action, "noise": random.uniform(-4, 4, shape)}
        made.append({**drawn, **bounds, "policy_noise": deviation, "noise_clip": 0.5})
    return made


def _smoothed_action(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    noise = b.noise * b.policy_noise * ("no-target-noise" not in bugs)
    noise = noise * b.action_scale if "clip unscaled" in bugs else noise
    noise = noise if "target-noise-unclamped" in bugs else noise.clip(-b.noise_clip, b.noise_clip)
    is_scaled = "noise unscaled" not in bugs and "clip unscaled" not in bugs
    action = b.next_action + (noise * b.action_scale if is_scaled else noise)
    wrong_bounds = {
        "unbounded": (-np.inf, np.inf),
        "unit bounds": (-1, 1),
        "symmetric bounds": (-b.high, b.high),
        "first bounds": (b.low[0], b.high[0]),
    }
    return np.asarray(
        action.clip(*next((x for k, x in wrong_bounds.items() if k in bugs), (b.low, b.high)))
    )


SQUASHED = Formula(
    "log densities",
    "value",
    "Σ log N(u; μ, σ) − log(1 − tanh² u), over the dimensions of the action",
    _log_density,
    ("mean", "log_std"),
    {"scaled": "the density is that of the action after scaling"},
    _reparameterize,
)
SMOOTHED = Formula(
    "target actions",
    "target",
    "clip(a′ + action_scale · clip(policy_noise · noise, ±noise_clip), low, high)",
    _smoothed_action,
    (),
)

add_mistake(
    "no-tanh-correction",
    [SQUASHED],
    "This is the density of the Gaussian sample, not of the action. Subtract log(1 − tanh² u).",
)
add_mistake(
    "tanh-twice",
    [SQUASHED],
    "The correction squashes an action that is squashed already. Use log(1 − action²).",
)
add_mistake("tanh-correction-sign", [SQUASHED], "The correction is added. Subtract it.")
add_mistake(
    "log-prob-not-summed",
    [SQUASHED],
    "An action's density is a product over its dimensions. Sum both terms over the last axis.",
    "not summed",
    "averaged",
    "first dimension",
    "batch summed",
    "correction broadcast",
    "correction averaged",
)
add_mistake(
    "density-at-action",
    [SQUASHED],
    "The Gaussian is evaluated at the squashed action. Evaluate it at the sample before tanh.",
)
add_mistake(
    "variance-for-deviation",
    [SQUASHED],
    "A variance and a standard deviation are confused. σ is exp(log_std).",
    "std as variance",
    "variance as std",
)
add_mistake(
    "sample-detached",
    [SQUASHED],
    "No gradient flows through the sample. Draw it with `rsample`, and do not detach it.",
    "sample-detached",
    "Gaussian's sample detached",
)
add_mistake("correction-detached", [SQUASHED], "The tanh correction has no gradient.")
add_mistake(
    "target-noise-unscaled",
    [SMOOTHED],
    "The noise and its clip are meant for actions in [−1, 1]. Multiply both by the action's scale.",
    "noise unscaled",
    "clip unscaled",
)
add_mistake("target-noise-unclamped", [SMOOTHED], "The noise is not clipped to ±noise_clip.")
add_mistake("no-target-noise", [SMOOTHED], "No noise is added to the target action.")
add_mistake(
    "target-action-bounds",
    [SMOOTHED],
    "The noisy action is not clipped to each dimension's own lower and upper bound.",
    "unbounded",
    "unit bounds",
    "symmetric bounds",
    "first bounds",
)
