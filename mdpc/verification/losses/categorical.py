"""C51's target: the law of r + γZ′, projected on a fixed support (Bellemare et al. 2017)."""

from collections.abc import Collection

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.native.kernels import Array
from mdpc.verification.batches import Batch, Fields, as_array
from mdpc.verification.losses.check import Formula, add_mistake

_SUPPORTS = ((-4, 4, 9), (0, 5, 11), (-10, 10, 21))
_DISCOUNTS = (0.9, 0.99, 0.7)
_STEPS, _MOST_ATOMS = 8, 1001
# In float32, a target that lies on an atom may miss it by this share of the atoms' spacing.
_ON_ATOM = 1e-3
# Bit sets of the atoms that rounding may let a target hit: the lowest 1, the highest 2, inner 4.
_ROUNDINGS = (7, 5, 3, 1)


def batches(seed: int, support: object, gamma: float | None) -> list[Fields]:
    """Rewards fit the support. Targets fall on an inner atom, past each end, and between atoms."""
    random, made = np.random.default_rng(seed), list[Fields]()
    for default, own_gamma in zip(_SUPPORTS, _DISCOUNTS, strict=True):
        atoms = np.linspace(*default) if support is None else _checked(support)
        low, high, discount = atoms[0], atoms[-1], own_gamma if gamma is None else gamma
        terminated, truncated = np.arange(_STEPS) % 4 == 0, np.isin(np.arange(_STEPS), (3, 4, 6))
        shifts = random.uniform(-0.3, 0.3, _STEPS) * (high - low) + (1 - discount) * atoms.mean()
        rewards = np.where(terminated, random.uniform(low, high, _STEPS), shifts)
        rewards[:3] = atoms[len(atoms) // 2], rewards[1] + high - low, rewards[2] - high + low
        made.append(
            {
                "rewards": rewards,
                "terminated": terminated,
                "truncated": truncated,
                "gamma": discount,
                "next_probs": random.dirichlet(np.full(len(atoms), 8 / len(atoms)), _STEPS),
                "support": atoms,
                "v_min": float(low),
                "v_max": float(high),
            }
        )
    return made


def _checked(support: object) -> Array:
    atoms = as_array(support)
    gaps = np.diff(atoms.ravel())
    is_even = len(gaps) and gaps[0] > 0 and np.allclose(gaps, gaps[0], rtol=1e-2, atol=0)
    if atoms.ndim != 1 or len(atoms) > _MOST_ATOMS or not is_even:
        message = f"the support must be 2 to {_MOST_ATOMS:,} atoms that rise in equal steps"
        raise SpecError(Diagnostic(message, notes=("for example, np.linspace(-10, 10, 51)",)))
    return np.linspace(atoms[0], atoms[-1], len(atoms))


def _projection(b: Batch, held: Batch, bugs: Collection[str]) -> Array:
    last, masked = len(b.support) - 1, b.terminated & ("no-terminal-mask" not in bugs)
    masked = masked | (b.truncated & ("truncation-as-termination" in bugs))
    masked = ~masked if "mask-inverted" in bugs else masked
    discount = (1 if "wrong-discount" in bugs else b.gamma) * ~masked
    returns = b.rewards[:, None] + discount[:, None] * b.support
    unclipped = (returns - b.v_min) / (b.v_max - b.v_min) * last
    place = unclipped.clip(0, last)
    place = place.round() if "nearest-atom" in bugs else place
    lower = np.floor(place).astype(int)
    upper_share = place - lower
    upper_share = np.ceil(place) - place if "weights-swapped" in bugs else upper_share
    mass = b.next_probs * ((unclipped == place) if "mass-outside-dropped" in bugs else 1)
    kind = np.select([unclipped <= 0, unclipped >= last], [1, 2], 0)
    kind[0] = 4 * (np.abs(place[0] - place[0].round()) < _ON_ATOM)
    for kinds in _ROUNDINGS:
        mass = mass * ((kind & kinds == 0) if f"lost on {kinds}" in bugs else 1)
    projected, rows = np.zeros(place.shape), np.arange(len(place))[:, None]
    for atom, share in ((lower, 1 - upper_share), (np.ceil(place).astype(int), upper_share)):
        if "mass-overwritten" in bugs:
            projected[rows, atom] += mass * share
        else:
            np.add.at(projected, (rows, atom), mass * share)
    return projected


PROJECTION = Formula(
    "projected distributions",
    "target",
    "each atom z moves to r + γ(1 − terminated)z, and the two atoms beside that share its mass",
    _projection,
    ("next_probs",),
)

add_mistake(
    "mass-lost-on-atom",
    [PROJECTION],
    "Where a target falls exactly on an atom, floor and ceiling are equal and both shares are 0, "
    "so its mass is lost. Give the lower atom 1 − (b − floor(b)).",
    *(f"lost on {kinds}" for kinds in _ROUNDINGS),
)
add_mistake(
    "mass-outside-dropped",
    [PROJECTION],
    "Targets outside the support lose their mass. Clip them to [v_min, v_max] first.",
)
add_mistake(
    "mass-overwritten",
    [PROJECTION],
    "`m[index] += …` keeps only one of the terms with the same index. Use `np.add.at` or "
    "`index_add_`.",
)
add_mistake("weights-swapped", [PROJECTION], "The nearer atom gets the smaller share. Swap them.")
add_mistake(
    "nearest-atom", [PROJECTION], "All mass goes to the nearest atom, which biases the mean."
)
for _id, _message in {
    "no-terminal-mask": "It bootstraps past the end of an episode. Multiply γ by (1 − terminated).",
    "truncation-as-termination": "It does not bootstrap at a time limit. Mask with `terminated`.",
    "mask-inverted": "It multiplies by the flag. Multiply by 1 minus the flag.",
    "wrong-discount": "The atoms are not discounted. Multiply them by γ.",
}.items():
    add_mistake(_id, [PROJECTION], _message)
