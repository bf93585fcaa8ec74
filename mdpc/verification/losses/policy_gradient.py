"""The policy losses of REINFORCE (Williams 1992) and PPO (Schulman et al. 2017)."""

from collections.abc import Callable, Collection

import numpy as np

from mdpc.native.kernels import Array
from mdpc.verification.batches import Batch, Fields, UserFunction
from mdpc.verification.losses.check import Formula, add_mistake
from mdpc.verification.updates.mistakes import standardized

# The size, ε and β of each batch.
_SETTINGS = ((6, 0.25, 0.5), (12, 0.2, 0.125), (18, 0.1, 0.0), (8, 0.3, 0.01))
_MISALIGNED: dict[str, Callable[[Array], Array]] = {
    "next advantage": lambda advantages: np.roll(advantages, -1),
    "previous advantage": lambda advantages: np.roll(advantages, 1),
    "reversed advantages": np.flip,
    "sorted advantages": np.sort,
    "transposed advantages": lambda advantages: advantages.reshape(-1, 2).T.ravel(),
    "untransposed advantages": lambda advantages: advantages.reshape(2, -1).T.ravel(),
}


def batches(seed: int, clip: float | None, entropy_weight: float | None) -> list[Fields]:
    """Each has ratios below, inside and above the clipping range, for advantages of both signs."""
    random, made = np.random.default_rng(seed), list[Fields]()
    for size, own_clip, own_weight in _SETTINGS:
        epsilon, case = own_clip if clip is None else clip, random.permutation(size)
        side = case % 3 - 1
        distance = np.where(side, side * random.uniform(1.2, 2.5, size), random.uniform(-0.7, 0.7))
        log_probs = -random.uniform(0.7, 3, size)
        made.append(
            {
                "log_probs": log_probs,
                "old_log_probs": log_probs - np.log(np.maximum(1 + epsilon * distance, 0.01)),
                "advantages": np.where(case % 2, 1.5, -1) * random.uniform(0.25, 2, size),
                "entropy": random.uniform(0.2, 1.5, size),
                "entropy_weight": own_weight if entropy_weight is None else entropy_weight,
                "clip": epsilon,
            }
        )
    return made


def _advantages(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    advantages = (b if "advantage-not-detached" in bugs else held).advantages
    for ddof in (0, 1):
        advantages = standardized(advantages, ddof) if f"normalized {ddof}" in bugs else advantages
    for branch, move in _MISALIGNED.items():
        advantages = move(advantages) if branch in bugs else advantages
    return np.asarray(advantages[:, None] if "broadcast" in bugs else advantages)


def _loss(objective: Array, b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    """−mean(objective) − β mean(H)."""
    reduce = np.sum if "sum of both" in bugs or "sum of objective" in bugs else np.mean
    entropy = (held if "entropy-detached" in bugs else b).entropy
    bonus = entropy.sum() if "sum of both" in bugs else entropy.mean()
    weight = 1 if "entropy-unweighted" in bugs else 0 if "no-entropy" in bugs else b.entropy_weight
    bonus = bonus * weight * (-1 if "entropy-sign" in bugs else 1)
    loss = reduce(objective) * (1 if "objective's sign" in bugs else -1) - bonus
    return np.asarray(-loss if "loss's sign" in bugs else loss)


def _reinforce(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    log_probs = (held if "policy-detached" in bugs else b).log_probs
    score = np.exp(log_probs) if "probability-for-log" in bugs else log_probs
    return _loss(score * _advantages(b, held, bugs), b, held, bugs)


def _ppo(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    advantages, new = (
        _advantages(b, held, bugs),
        (held if "policy-detached" in bugs else b).log_probs,
    )
    old = (b if "old attached" in bugs else held).old_log_probs
    old = new if "new over new" in bugs else held.log_probs if "stale-ratio" in bugs else old
    log_ratio = old - new if "ratio-inverted" in bugs else new - old
    ratio = log_ratio if "log ratio" in bugs else np.exp(log_ratio)
    ratio = new / old if "ratio of logs" in bugs else ratio
    low, high = (-b.clip, b.clip) if "around 0" in bugs else (1 - b.clip, 1 + b.clip)
    plain, clipped = ratio * advantages, ratio.clip(low, high) * advantages
    objective = (np.maximum if "max-for-min" in bugs else np.minimum)(plain, clipped)
    wrongly_clipped = {
        "no-clip": plain,
        "always clipped": clipped,
        "min of ratios": np.minimum(ratio, ratio.clip(low, high)) * advantages,
        "clipped product": np.minimum(plain, plain.clip(low, high)),
    }
    return _loss(
        next((x for k, x in wrongly_clipped.items() if k in bugs), objective), b, held, bugs
    )


def _shuffled(function: UserFunction) -> str | None:
    """On policy, each gradient is a multiple of one advantage, which shows any permutation."""
    if not function.uses_tensors:
        return None
    fields = batches(0, None, None)[1]
    on_policy = {**fields, "old_log_probs": fields["log_probs"]}
    given = -function(on_policy, ["log_probs"]).gradients["log_probs"]
    advantages = np.asarray(fields["advantages"])
    for own in (advantages, standardized(advantages, 0), standardized(advantages, 1)):
        right = own / len(own)
        if np.allclose(np.sort(given), np.sort(right), 1e-4) and not np.allclose(
            given, right, 1e-4
        ):
            return "advantages-misaligned"
    return None


_NORMALIZED = {
    f"normalized {ddof}": "it normalizes the advantages in each batch" for ddof in (0, 1)
}
REINFORCE = Formula(
    "REINFORCE losses",
    "loss",
    "the mean of −log π · A − βH",
    _reinforce,
    ("log_probs", "entropy"),
    _NORMALIZED,
    symptom=_shuffled,
)
PPO = REINFORCE._replace(
    name="PPO losses", text="the mean of −min(ρA, clip(ρ, 1 − ε, 1 + ε)A) − βH", compute=_ppo
)
_BOTH = (REINFORCE, PPO)

add_mistake(
    "max-for-min",
    [PPO],
    "It takes the larger of the two surrogates, which rewards leaving the clipping range. Take the "
    "min of the objectives, or the max of their negatives.",
)
add_mistake("ratio-inverted", [PPO], "The ratio is π_old/π. Use exp(log_probs − old_log_probs).")
add_mistake(
    "ratio-not-stopped",
    [PPO],
    "A gradient flows through the ratio's denominator. Store the old log-probabilities when "
    "acting, or detach them.",
    "new over new",
    "old attached",
)
add_mistake(
    "stale-ratio",
    [PPO],
    "The ratio is always 1, so nothing is ever clipped. Divide by the probabilities from the time "
    "of acting.",
)
add_mistake(
    "ratio-of-logs",
    [PPO],
    "The ratio is not one of probabilities. Use exp(log_probs − old_log_probs).",
    "log ratio",
    "ratio of logs",
)
add_mistake("no-clip", [PPO], "The ratio is never clipped.")
add_mistake(
    "wrong-clip",
    [PPO],
    "The wrong thing is clipped, or to the wrong range. Clip the ratio to [1 − ε, 1 + ε], multiply "
    "by the advantage, and only then take the min with the unclipped product.",
    "always clipped",
    "min of ratios",
    "clipped product",
    "around 0",
)
add_mistake("probability-for-log", [REINFORCE], "It weighs the advantage by π. Use log π.")
add_mistake(
    "sign",
    _BOTH,
    "Minimizing this lowers the return. The loss is the negative of the objective.",
    "loss's sign",
    "objective's sign",
)
add_mistake("entropy-sign", _BOTH, "The entropy is penalized. Subtract βH from the loss.")
add_mistake(
    "no-entropy", _BOTH, "There is no entropy term. If that is meant, give `entropy_weight=0`."
)
add_mistake("entropy-unweighted", _BOTH, "The entropy is not multiplied by its weight.")
add_mistake("entropy-detached", _BOTH, "The entropy has no gradient, so it does nothing.")
add_mistake("policy-detached", _BOTH, "The log-probabilities are detached, so nothing is learned.")
add_mistake(
    "advantage-not-detached",
    _BOTH,
    "A gradient flows through the advantages, so the policy's loss trains the critic. Detach them.",
)
add_mistake(
    "advantages-misaligned",
    _BOTH,
    "Each sample gets another sample's advantage. Index every array with the same indices.",
    *_MISALIGNED,
)
add_mistake(
    "broadcast",
    _BOTH,
    "A column of shape (T, 1) has met a row of shape (T,), so every sample gets every advantage. "
    "Give both one shape.",
)
add_mistake(
    "sum-for-mean",
    _BOTH,
    "It sums over the batch, so the step grows with the batch. Take the mean.",
    "sum of both",
    "sum of objective",
)
