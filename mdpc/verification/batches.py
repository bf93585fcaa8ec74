"""Calls a user's function on a batch of arrays or tensors, and takes its results and gradients."""

from collections.abc import Callable, Collection, Mapping
from itertools import chain
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from mdpc.base.arguments import one_of, require
from mdpc.base.diagnostics import listing
from mdpc.native.kernels import Array
from mdpc.verification.verdict import Diagnosis

Fields = Mapping[str, Array | float]

NOT_DETACHED = Diagnosis(
    "target-not-detached",
    "A gradient flows through the target, so the loss also moves the target towards the "
    "prediction. Compute it under `no_grad`, or detach it.",
)


class Batch(SimpleNamespace):
    """The argument of the user's function. It holds copies, which the function may change."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the batch has no `{name}`; it has {listing(vars(self), most=20)}")


# Adds the fields that are computed from others, using `numpy` or `torch`.
Derive = Callable[[Batch, ModuleType], None]


class Output(NamedTuple):
    """The result, or each of a pair of results; and with tensors, the gradients of `weighted_sum`
    of the results by each attached field."""

    results: list[Array]
    gradients: dict[str, Array]

    @property
    def has_gradient(self) -> bool:
        return any(gradient.any() for gradient in self.gradients.values())


class UserFunction:
    """A function of one `Batch`, written for NumPy arrays or for PyTorch tensors."""

    def __init__(self, function: Callable[[Batch], object], framework: str = "numpy") -> None:
        self._function = function
        self.uses_tensors = one_of("framework", framework, ("numpy", "torch")) == "torch"
        if self.uses_tensors:
            require("torch", "deep", "checking tensors")
        self._takes_booleans = True

    def __call__(
        self, fields: Fields, attached: Collection[str] = (), derive: Derive | None = None
    ) -> Output:
        """With tensors, the `attached` fields require a gradient, as a network's outputs do."""
        if not self.uses_tensors:
            result = self._function(numpy_batch(fields, derive))
            return Output([as_array(part) for part in _parts(result)], {})
        try:
            return self._call_with_tensors(fields, attached, derive)
        except RuntimeError:
            # PyTorch refuses `1 - flag` for booleans and `~flag` for floats; code uses either.
            if not self._takes_booleans:
                raise
            self._takes_booleans = False
            return self._call_with_tensors(fields, attached, derive)

    def _call_with_tensors(
        self, fields: Fields, attached: Collection[str], derive: Derive | None
    ) -> Output:
        import torch

        batch, leaves = Batch(**fields), {}
        for name, field in fields.items():
            if isinstance(field, np.ndarray):
                is_float = field.dtype.kind in ("f" if self._takes_booleans else "fb")
                tensor = torch.tensor(field, dtype=torch.float32 if is_float else None)
                if name in attached:
                    leaves[name] = tensor.requires_grad_()
                setattr(batch, name, tensor.clone())
        with torch.enable_grad():  # type: ignore[no-untyped-call, unused-ignore]
            if derive is not None:
                derive(batch, torch)
            parts = _parts(self._function(batch))
        gradients = {name: np.zeros(leaf.shape) for name, leaf in leaves.items()}
        for part in chain.from_iterable(x if isinstance(x, list) else [x] for x in parts):
            if leaves and isinstance(part, torch.Tensor) and part.requires_grad:
                weights = torch.tensor(_weights(part.numel()), dtype=part.dtype).view(part.shape)
                found = torch.autograd.grad(
                    part, [*leaves.values()], weights, retain_graph=True, materialize_grads=True
                )
                for name, gradient in zip(leaves, found, strict=True):
                    gradients[name] += gradient.numpy()
        return Output([as_array(part) for part in parts], gradients)


def numpy_batch(fields: Fields, derive: Derive | None = None) -> Batch:
    batch = Batch(**{k: x.copy() if isinstance(x, np.ndarray) else x for k, x in fields.items()})
    if derive is not None:
        derive(batch, np)
    return batch


def weighted_sum(result: Array) -> float:
    """The scalar whose gradient is compared. Unequal weights keep errors from cancelling."""
    return float(_weights(np.size(result)) @ np.ravel(result))


def numerical_gradient(scalar: Callable[[Array], float], at: Array, step: float = 1e-7) -> Array:
    """The gradient by forward differences, good to about seven digits."""
    nudges = step * np.eye(at.size).reshape(at.size, *at.shape)
    changes = np.array([scalar(at + nudge) for nudge in nudges]) - scalar(at)
    return np.asarray(changes / step).reshape(at.shape)


def as_array(result: object) -> Array:
    """A float copy of an array, a tensor or nested lists; the function may reuse its buffer."""

    if isinstance(result, np.ndarray | np.floating) and result.dtype.kind == "f":
        return np.array(result, float)

    def detached(item: object) -> object:
        if isinstance(item, list | tuple):
            return [detached(part) for part in item]
        return item.detach().tolist() if hasattr(item, "detach") else item

    try:
        if result is not None:
            return np.array(detached(result), float)
    except (TypeError, ValueError):
        pass
    raise TypeError(f"the function must return numbers, but returned {result!r:.80}")


def _parts(result: object) -> list[object]:
    return list(result) if isinstance(result, tuple) and len(result) == 2 else [result]


def _weights(size: int) -> Array:
    return 1 + np.arange(size) % 5 / 4
