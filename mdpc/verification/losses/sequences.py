"""Judges a policy-gradient loss for language models, such as GRPO's or RLOO's.

The loss is called on every group of four completions of a tiny token model, so its mean gradient
is an exact sum, which is compared with the gradients of the return J and of KL(π ‖ π_ref). The
gradient by each token's log-probability is also compared, group by group, with

    −c · (the token's weight) · (its advantage),  for some constant c > 0,

under every known choice of mask, averaging, baseline and scaling. A choice is named only if it
reproduces the gradient in every group. The KL term is then identified in the same way.
"""

from collections.abc import Collection, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from mdpc.native.kernels import Array
from mdpc.render.columns import align
from mdpc.verification.batches import UserFunction, numerical_gradient
from mdpc.verification.mistakes import Mistake, known_mistakes, register
from mdpc.verification.verdict import Verdict

_GROUP, _END = 4, 0
# The completions, padded with the end token. The last is cut off by the length limit.
_TOKENS = np.array([[1, 0, 0, 0], [2, 0, 0, 0], [2, 1, 0, 0], [2, 1, 1, 1]])
_LENGTHS, _REWARDS = np.array([2, 2, 3, 4]), np.array([0.5, -0.25, 2.0, 1.25])
# Three logits decide between two tokens each, at the first three positions; 0 marks a forced token.
_SIDES = np.array([[1, 0, 0, 0], [-1, 1, 0, 0], [-1, -1, 1, 0], [-1, -1, -1, 0]])
_LOGITS, _REFERENCE_LOGITS = np.array([-0.7, -0.4, 0.3, 0]), np.array([0.4, -1.2, -0.6, 0])
_PADDING_LOG_PROB, _PADDING_REFERENCE = -1.5, -2.25
_MEMBERS = np.array(list(product(range(len(_TOKENS)), repeat=_GROUP)))
# Between the ε of 1e-8 and that of 1e-4 which libraries add to a deviation.
_EPSILON, _TOLERANCE = 1e-5, 2e-3


class SequenceChoice(NamedTuple):
    """The effect of a mistake on a sequence loss: it makes one of these choices."""

    choices: tuple[str, ...]


def _log_probs(logits: Array, padding: float) -> Array:
    """log π of each token of each completion, [completions, T]."""
    own = np.where(_SIDES == 0, 0, -np.logaddexp(0, -_SIDES * logits))
    return np.where(np.arange(_TOKENS.shape[1]) < _LENGTHS[:, None], own, padding)


# Arrays over all groups have the shape [groups, G, T], or [groups, G, 1] for a whole completion.
_MASK = (np.arange(_TOKENS.shape[1]) < _LENGTHS[:, None])[_MEMBERS].astype(float)
_LOG_PROBS = _log_probs(_LOGITS, _PADDING_LOG_PROB)[_MEMBERS]
_LOG_RATIO = _LOG_PROBS - _log_probs(_REFERENCE_LOGITS, _PADDING_REFERENCE)[_MEMBERS]
_RETURNS = _REWARDS[_MEMBERS][..., None]
_CHANCE = np.exp((_LOG_PROBS * _MASK).sum(axis=(1, 2)))


def _mean_gradient(by_token: Array) -> Array:
    """The expected gradient by the three logits, given each group's gradient by log π."""
    scores = (_SIDES / (1 + np.exp(_SIDES * _LOGITS)))[_MEMBERS]
    return np.asarray(np.einsum("n,ngt,ngt->t", _CHANCE, by_token, scores)[:3])


# By the score-function identity, with each sum over a completion as the weight of all its tokens.
_RETURN_GRADIENT = _mean_gradient(_RETURNS * _MASK) / _GROUP
_KL_GRADIENT = _mean_gradient((_LOG_RATIO * _MASK).sum(2, keepdims=True) * _MASK) / _GROUP


def _token_weights() -> Iterator[tuple[tuple[str, ...], Array]]:
    """Each way to mask the tokens and average over them."""
    without_last = np.pad(_MASK[..., 1:], ((0, 0), (0, 0), (0, 1)))
    masks = {
        "mask": _MASK,
        "no mask": np.ones_like(_MASK),
        "no end token": _MASK * (_TOKENS[_MEMBERS] != _END),
        "no last token": without_last,
        "one padding token": np.pad(_MASK[..., :-1], ((0, 0), (0, 0), (1, 0)), constant_values=1),
    }
    for name, mask in masks.items():
        yield (name,), mask
        for counted in (mask, _MASK):
            lengths = counted.sum(axis=2, keepdims=True)
            halves = lengths.reshape(-1, 2, _GROUP // 2, 1).sum(axis=2).repeat(_GROUP // 2, axis=1)
            yield (name, "by completion"), mask / lengths
            yield (name, "by group"), mask / lengths.sum(axis=1, keepdims=True)
            yield (name, "by micro-batch"), mask / halves


def _advantages(returns: Array) -> Iterator[tuple[tuple[str, ...], Array]]:
    """Each way to turn returns into advantages. Leaving one out only rescales the group's mean."""
    centred = returns - returns.mean(axis=1, keepdims=True)
    deviation = returns.std(axis=1, keepdims=True)
    yield ("no baseline",), returns
    yield ("group mean",), centred
    yield ("group mean", "deviation"), centred / (deviation + _EPSILON)
    yield ("group mean", "variance"), centred / (deviation**2 + _EPSILON)
    for name, values, counted in (
        ("token mean", returns * _MASK, _MASK),
        ("padded mean", returns * _MASK, np.ones_like(_MASK)),
    ):
        count = counted.sum(axis=(1, 2), keepdims=True)
        centred = values - values.sum(axis=(1, 2), keepdims=True) / count
        squares = (centred**2 * counted).sum(axis=(1, 2), keepdims=True)
        yield (name,), centred
        for ddof in (0, 1):
            yield (name, "deviation"), centred / (np.sqrt(squares / (count - ddof)) + _EPSILON)


def _multiple(given: Array, shape: Array) -> float | None:
    """The c ≠ 0 for which given = c · shape, if there is one."""
    factor = float(np.vdot(shape, given)) / max(float(np.vdot(shape, shape)), 1e-300)
    error = np.abs(given - factor * shape).max()
    return factor if factor and error <= _TOLERANCE * np.abs(given).max() else None


class _Fit(NamedTuple):
    choices: tuple[str, ...]
    weights: Array
    factor: float
    advantage: int | None = None


def _fit_return_term(gradient: Array) -> _Fit | None:
    if not gradient.any():
        return _Fit(("no gradient",), _MASK, 0)
    weightings, advantages = list(_token_weights()), list(_advantages(_RETURNS))
    for (weighting, weights), (at, (baseline, advantage)) in product(
        weightings, enumerate(advantages)
    ):
        if factor := _multiple(-gradient, weights * advantage):
            return _Fit((*weighting, *baseline, *["negated"] * (factor < 0)), weights, factor, at)
    scalings = {(): np.ones(1), ("deviation",): _RETURNS.std(axis=1, keepdims=True) + _EPSILON}
    for (weighting, weights), (scaling, deviation) in product(weightings, scalings.items()):
        if baseline_kind := _linear_baseline(-gradient * deviation, weights):
            return _Fit((*weighting, baseline_kind, *scaling), weights, 1)
    return None


def _linear_baseline(gradient: Array, weights: Array) -> str | None:
    """Regresses the advantages on the group's rewards, to find a baseline of any other samples."""
    advantages = gradient[..., :1] / weights[..., :1]
    design = np.column_stack([_RETURNS[..., 0], np.ones(len(_MEMBERS))])
    matrix = np.linalg.lstsq(design, advantages[..., 0])[0]
    if not _multiple(gradient, weights * (design @ matrix)[..., None]):
        return None
    if (own := _multiple(matrix[:-1], np.eye(_GROUP))) and own > 0:
        return "constant baseline"
    # A baseline cancels a reward that all completions share.
    is_baseline = np.abs(matrix[:-1].sum(axis=0)).max() <= _TOLERANCE * np.abs(matrix).max()
    return "other samples" if is_baseline else None


def _fit_kl_term(change: Array, fit: _Fit | None, kl_weight: float) -> tuple[str, ...] | None:
    """The choices that give the `change` which the KL term makes to the gradient."""
    k1, k3 = _LOG_RATIO * _MASK, (np.expm1(-_LOG_RATIO) + _LOG_RATIO) * _MASK
    penalties = {
        "k1 in the reward": k1.sum(axis=2, keepdims=True),
        "k1 to go": np.flip(np.flip(k1, 2).cumsum(axis=2), 2),
        "k3 in the reward": k3.sum(axis=2, keepdims=True),
        "padded k1": _LOG_RATIO.sum(axis=2, keepdims=True),
    }
    if fit is not None and fit.advantage is not None:
        before = list(_advantages(_RETURNS))[fit.advantage][1]
        for (name, penalty), sign in product(penalties.items(), (1, -1)):
            after = list(_advantages(_RETURNS - sign * kl_weight * penalty))[fit.advantage][1]
            factor = _multiple(change, fit.factor * fit.weights * (before - after))
            if factor and abs(factor - 1) <= 10 * _TOLERANCE:
                return (name, *["KL negated"] * (sign < 0))
    slopes = {
        "k1": np.ones_like(k1),
        "k2": _LOG_RATIO,
        "weighted k1": 1 + _LOG_RATIO,
        "k3": -np.expm1(-_LOG_RATIO),
        "inverted k3": np.expm1(_LOG_RATIO),
    }
    for (weighting, weights), (name, slope) in product(_token_weights(), slopes.items()):
        if factor := _multiple(change, weights * slope):
            return (*weighting, name, *["KL negated"] * (factor < 0 and name != "k1"))
    return None


def _gradients(function: UserFunction, kl_weight: float) -> tuple[Array, Array]:
    """The loss of each group, and its gradient by each token's log-probability."""
    losses, gradients = [], []
    for at, members in enumerate(_MEMBERS):
        fields: dict[str, Array | float] = {
            "log_probs": _LOG_PROBS[at],
            "old_log_probs": _LOG_PROBS[at],
            "ref_log_probs": _LOG_PROBS[at] - _LOG_RATIO[at],
            "mask": _MASK[at],
            "tokens": _TOKENS[members],
            "eos_token": _END,
            "rewards": _REWARDS[members],
            "kl_weight": kl_weight,
        }

        def loss(log_probs: Array, fields: dict[str, Array | float] = fields) -> float:
            return float(function({**fields, "log_probs": log_probs}).results[0].item())

        output = function(fields, ["log_probs"])
        if output.results[0].size != 1:
            raise TypeError(
                f"the loss must be one number, but has the shape {output.results[0].shape}"
            )
        losses.append(output.results[0].item())
        is_known = function.uses_tensors
        gradients.append(
            output.gradients["log_probs"] if is_known else numerical_gradient(loss, _LOG_PROBS[at])
        )
    return np.array(losses), np.array(gradients)


def judge_sequence_loss(
    function: UserFunction, allowed: Collection[str], kl_weight: float
) -> Verdict:
    """Passes if, but for allowed choices, the mean gradient is a positive multiple of −∇J, and the
    KL term adds one of ∇KL."""
    losses, gradient = _gradients(function, 0.0)
    kl_losses, with_kl = _gradients(function, kl_weight) if kl_weight else (losses, gradient)
    if not (is_finite := np.isfinite(gradient + with_kl).all(axis=(1, 2))).all():
        rewards = _REWARDS[_MEMBERS[is_finite.argmin()]].tolist()
        fix = (_mistake_for("not finite")[0].diagnosis(),) if len(set(rewards)) == 1 else ()
        return Verdict("fail", f"the gradient is not finite for the rewards {rewards}", (), fix)
    change, fit = with_kl - gradient, _fit_return_term(gradient)
    kl_choices: tuple[str, ...] | None
    if np.abs(change).max() > 1e-5 * np.abs(with_kl).max():
        kl_choices = _fit_kl_term(change, fit, kl_weight)
    else:
        kl_choices = ("no KL",) if np.allclose(losses, kl_losses) else ("KL detached",)
    terms = [
        _Term("−∇J", -_RETURN_GRADIENT, gradient, None if fit is None else fit.choices),
        _Term("∇KL", _KL_GRADIENT, change, kl_choices),
    ]
    choices = [choice for term in terms for choice in term.choices or ()]
    causes = {x.id: x for choice in choices for x in _mistake_for(choice)}
    blamed = tuple(x.diagnosis() for x in causes.values() if x.id not in allowed)
    notes = [f"it makes the allowed deviation `{id}`" for id in causes if id in allowed]
    notes += [_NOTES[choice] for choice in dict.fromkeys(choices) if choice in _NOTES]
    notes += [f"no known form gives its estimate of {x.name}" for x in terms if x.choices is None]
    notes.append(
        'old_log_probs equals log_probs here; check a clip with check_policy_loss(f, "ppo")'
    )
    evidence = tuple(align([row for term in terms for row in term.rows()], right=(1, 2, 3)))
    groups = f"over all {len(_MEMBERS)} groups"
    if blamed or not all(term.choices is not None or term.is_unbiased for term in terms):
        summary = f"{groups}, the gradient is not that of the return less the KL term"
        if all(term.is_unbiased or term.choices == ("no KL",) for term in terms):
            summary = f"{groups}, the mean gradient is right, but not that of each group"
        return Verdict("fail", summary, evidence, blamed, tuple(notes))
    but = ", but for the allowed deviations" * bool(causes)
    return Verdict("pass", f"{groups}, the gradient is right{but}", evidence, notes=tuple(notes))


class _Term(NamedTuple):
    """One term of the loss: its exact gradient, the function's estimate in each group, and the
    choices that explain that estimate, if any do."""

    name: str
    exact: Array
    gradient: Array
    choices: tuple[str, ...] | None

    @property
    def is_unbiased(self) -> bool:
        """Whether its mean is a positive multiple of the exact one, with none from padding."""
        factor = _multiple(_mean_gradient(self.gradient), self.exact)
        return bool(factor and factor > 0 and not (self.gradient * (1 - _MASK)).any())

    def rows(self) -> list[list[str]]:
        """Both directions, scaled to length 1."""
        both = {self.name: self.exact, "  yours": _mean_gradient(self.gradient)}
        units = {k: x / max(float(np.linalg.norm(x)), 1e-4) for k, x in both.items()}
        return [[name, *(f"{x + 0:.4f}" for x in unit.round(4))] for name, unit in units.items()]


def _mistake_for(choice: str) -> list[Mistake[SequenceChoice]]:
    return [x for x in known_mistakes(SequenceChoice) if choice in x.effect.choices]


def _add(id: str, message: str, *choices: str) -> None:
    register(Mistake(id, message, SequenceChoice(choices)))


_BY_TOKEN = (
    "the KL term has the gradient of each token's KL divergence with its prefix held fixed, which "
    "leaves out a token's effect on later ones"
)
_NOTES = {"no KL": "it has no KL term", "k2": _BY_TOKEN, "weighted k1": _BY_TOKEN}

_add(
    "length-normalization",
    "Each completion is averaged over its own tokens, as in GRPO. That optimizes the advantage per "
    "token, which favours short right answers and long wrong ones. For the return, divide by a "
    "constant.",
    "by completion",
)
_add(
    "token-normalization",
    "The loss is divided by the group's number of tokens, as in DAPO, so groups of long "
    "completions count for less. For the return, divide by a constant.",
    "by group",
)
_add(
    "std-normalization",
    "Advantages are divided by their group's deviation, as in GRPO. That optimizes a standardized "
    "reward, in which groups of nearly equal rewards count for more.",
    "deviation",
)
_add(
    "token-baseline",
    "The baseline is a mean over tokens, as in masked whitening, so long completions weigh more in "
    "it, and it depends on the completion that it judges.",
    "token mean",
)
_add(
    "k3-estimator",
    "The k3 estimator has the value of KL(π ‖ π_ref), but not its gradient. As a loss, as in GRPO, "
    "it minimizes each token's KL(π_ref ‖ π). For the stated objective, put k1 in the reward.",
    "k3",
    "k3 in the reward",
)
_add(
    "padding-in-loss",
    "Padding tokens have a gradient. Multiply every term by the mask.",
    "no mask",
    "one padding token",
)
_add(
    "padding-in-advantage",
    "Padding counts in the baseline, or in the KL penalty on the reward. Mask it first.",
    "padded mean",
    "padded k1",
)
_add(
    "end-token-masked",
    "The end token is masked, so the model never learns when to stop. Mask only what follows it.",
    "no end token",
    "no last token",
)
_add(
    "micro-batch-mean",
    "Each micro-batch is averaged over its own tokens, so the gradient depends on how the batch is "
    "split. Divide every part by one number.",
    "by micro-batch",
)
_add(
    "wrong-baseline",
    "The baseline is not the mean of the group, nor of its other completions. Check how the "
    "rewards are reshaped into groups.",
    "other samples",
)
_add("variance-for-deviation", "Advantages are divided by the group's variance.", "variance")
_add("sign", "Minimizing this lowers the return. Check the sign, and the ratio.", "negated")
_add(
    "no-gradient",
    "The return has no gradient. Either log_probs is detached, or it is divided by itself without "
    "detaching the denominator.",
    "no gradient",
)
_add(
    "zero-deviation",
    "A group of equal rewards has no deviation to divide by. Add a small ε.",
    "not finite",
)
_add(
    "k1-as-loss",
    "log π − log π_ref is added to the loss, where its mean gradient is 0, so it only adds noise. "
    "Detach it and subtract it from the reward.",
    "k1",
)
_add("kl-detached", "The KL term changes the loss but not its gradient.", "KL detached")
_add("kl-sign", "The KL term pushes the policy away from the reference.", "KL negated")
_add(
    "kl-inverted",
    "The ratio in the k3 estimator is upside down. With d = log π_ref − log π, it is eᵈ − d − 1.",
    "inverted k3",
)
