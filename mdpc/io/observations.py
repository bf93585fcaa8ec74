"""What an agent observes of a state: an index, a one-hot vector, a vector or a tuple."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from mdpc.base import limits
from mdpc.base.arguments import one_of
from mdpc.base.diagnostics import LimitError
from mdpc.model.model import Model
from mdpc.model.outcomes import Feature
from mdpc.model.states import Layout, StateSpace
from mdpc.native.kernels import Array

if TYPE_CHECKING:
    from gymnasium import Space

Form = Literal["index", "one_hot", "vector", "tuple"]
_LARGEST_EXACT_FLOAT32 = 2**24


class SuccessorSpace:
    """The states that a step can lead to, numbered as in `mdpc.model.outcomes`: the model's own,
    and then the `left` ones, which only a transition that ends the episode enters."""

    def __init__(self, model: Model) -> None:
        self.states, self.left, self.horizon = model.states, model.law.left, model.objective.horizon
        self.observed: Sequence[Feature] = model.law.observed

    @property
    def words(self) -> Array:
        """Every successor, packed."""
        return np.concatenate([self.states.words, self.left])


class Observer:
    """Builds observations from features, which are those of `observe` or else the state's
    variables.

    With a horizon H, the step (0 to H) is the first feature, so an index is `step * count + index`.
    """

    def __init__(self, successors: SuccessorSpace, form: str = "index") -> None:
        self._successors, self.form = successors, one_of("observation", form, get_args(Form))
        self._horizon = successors.horizon

    @property
    def indices(self) -> Array:
        """Each successor's observation index at step 0."""
        return self._numbering[0]

    @property
    def count(self) -> int:
        """The number of observation indices at one step."""
        return self._numbering[1]

    @property
    def size(self) -> int:
        return self.count * (1 + (self._horizon or 0))

    @cached_property
    def space(self) -> "Space[Any]":
        from gymnasium import spaces

        if self.form == "index":
            return spaces.Discrete(self.size)
        if self.form == "one_hot":
            self.check_batch(1)
            return spaces.Box(0, 1, (self.size,), np.float32)
        if self.form == "tuple":
            return spaces.Tuple(
                spaces.Discrete(int(b - a + 1), start=int(a)) for a, b in self._bounds
            )
        low, high = np.array(self._bounds, self._matrix.dtype).T
        # Gymnasium warns of a box that is flat along some axis.
        return spaces.Box(low, np.where(high > low, high, low + 1), dtype=low.dtype.type)

    def check_batch(self, count: int) -> None:
        if self.form == "one_hot" and (size := 4 * count * self.size) > limits.TABLE_BYTES:
            raise LimitError(
                f"one-hot observations would take {size:,} bytes a step, over the "
                f'limit of {limits.TABLE_BYTES:,}; use the form "vector" or "index"',
                limit="TABLE_BYTES",
            )

    def many(self, states: Array, steps: Array | int = 0) -> Any:
        """The observations of these successors, batched as in a vector environment."""
        if self.form in ("vector", "tuple"):
            rows = self._matrix[states]
            if self._horizon is not None:
                rows[:, 0] = steps
            return rows if self.form == "vector" else tuple(np.ascontiguousarray(rows.T))
        indices = self.indices[states]
        if self._horizon is not None:
            indices += steps * self.count
        if self.form == "index":
            return indices
        rows = np.zeros((len(indices), self.size), np.float32)
        rows[np.arange(len(indices)), indices] = 1
        return rows

    def one_at_a_time(self) -> Callable[[int, int], object]:
        """`many` for a single successor and step, without NumPy's cost per call."""
        is_timed = self._horizon is not None
        if self.form in ("vector", "tuple"):
            matrix = self._matrix

            def row(state: int, step: int) -> Array:
                values: Array = matrix[state].copy()
                if is_timed:
                    values[0] = step
                return values

            return row if self.form == "vector" else lambda *at: tuple(row(*at).tolist())
        indices, stride, size = self.indices.data, self.count * is_timed, self.size

        def one_hot(state: int, step: int) -> Array:
            values = np.zeros(size, np.float32)
            values[indices[state] + step * stride] = 1
            return values

        if self.form == "one_hot":
            return one_hot
        return lambda state, step: indices[state] + step * stride

    @cached_property
    def _numbering(self) -> tuple[Array, int]:
        successors, states = self._successors, self._successors.states
        if successors.observed:
            layout = Layout([feature.variable for feature in successors.observed])
            values: Array = np.stack([feature.values for feature in successors.observed], axis=1)
            seen = layout.pack(values)
            numbered = StateSpace(layout, seen, np.unique(seen, axis=0))
            return numbered.indices, numbered.index_count
        if states.is_ranked:
            # A state that only an `end` reaches has no rank, so it is numbered after the others.
            extra = np.arange(len(successors.left)) + states.index_count
            return np.concatenate([states.indices, extra]), states.index_count + len(extra)
        left = states.mixed_radix(successors.left)
        return np.concatenate([states.indices, left]), states.index_count

    @cached_property
    def _features(self) -> list[Feature]:
        if self._successors.observed:
            return list(self._successors.observed)
        layout = self._successors.states.layout
        columns = layout.columns(self._successors.words)
        return [Feature(slot.variable, x) for slot, x in zip(layout.slots, columns, strict=True)]

    @cached_property
    def _bounds(self) -> list[tuple[float, float]]:
        bounds: list[tuple[float, float]] = [] if self._horizon is None else [(0, self._horizon)]
        for variable, _, levels in self._features:
            if levels is None or self.form == "tuple":
                bounds.append((variable.low, variable.high))
            else:
                bounds.append((levels[0], levels[-1]))
        return bounds

    @cached_property
    def _matrix(self) -> Array:
        """[successors, features], with a first column for the step if there is a horizon."""
        kind: type = np.int64
        if self.form == "vector":
            is_small = np.abs(np.array(self._bounds, float)).max() <= _LARGEST_EXACT_FLOAT32
            kind = np.float32 if is_small else np.float64
        matrix: Array = np.zeros((len(self._features[0].values), len(self._bounds)), kind)
        for at, (_, values, levels) in enumerate(self._features, -len(self._features)):
            matrix[:, at] = values if levels is None or self.form == "tuple" else levels[values]
        return matrix
