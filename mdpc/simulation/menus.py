"""Which actions each state offers, for agents that know an action by its number."""

from functools import cached_property

import numpy as np

from mdpc.base import limits
from mdpc.model.graph import INDEX, entries_of_rows, row_of_entries
from mdpc.model.model import Model
from mdpc.native.kernels import Array

# A table by state and action may have this many cells, or this many for each choice.
_SMALL_GRID, _CELLS_PER_CHOICE = 1_000_000, 4


class Menus:
    """Successor `s` offers `actions[first[s]:first[s + 1]]`, in ascending order, and `choices` has
    the choice of each. A state that only an `end` reaches offers none."""

    def __init__(self, model: Model) -> None:
        self.action_count = max(len(model.actions), 1)
        self.first = np.pad(model.graph.first_choice, (0, len(model.law.left)), mode="edge")
        keys = self._key(model.graph.owners(), model.action_of_choice)
        self.choices = np.argsort(keys, kind="stable").astype(INDEX)
        self.actions = model.action_of_choice[self.choices].astype(INDEX)

    def masks(self, states: Array) -> Array:
        """A row for each state, with 1 for its actions, in the type that Gymnasium samples by."""
        if self._grid is not None:
            return np.asarray(self._grid.take(states, axis=0) >= 0).view(np.int8)
        first, entries = entries_of_rows(self.first, states)
        limits.check_table(len(states) * self.action_count, "the action masks")
        masks = np.zeros((len(states), self.action_count), np.int8)
        masks[row_of_entries(first), self.actions[entries]] = 1
        return masks

    def find(self, states: Array, actions: Array) -> Array:
        """The choice of each state's action, or -1 if it is not available."""
        wanted = self._key(states, actions)
        if self._grid is not None:
            found = self._grid.take(wanted, mode="clip")
        else:
            at = np.minimum(np.searchsorted(self._keys, wanted), len(self._keys) - 1)
            found = np.where(self._keys[at] == wanted, self.choices[at].astype(np.int64), -1)
        return np.where((actions >= 0) & (actions < self.action_count), found, -1)

    def _key(self, states: Array, actions: Array) -> Array:
        return np.asarray(states.astype(np.int64) * self.action_count + actions.astype(np.int64))

    @cached_property
    def _keys(self) -> Array:
        return self._key(row_of_entries(self.first), self.actions)

    @cached_property
    def _grid(self) -> Array | None:
        """The choices by state and action, unless that would be mostly empty."""
        rows = len(self.first) - 1
        if rows * self.action_count > max(_SMALL_GRID, _CELLS_PER_CHOICE * len(self.choices)):
            return None
        grid = np.full((rows, self.action_count), -1, np.int32)
        grid[row_of_entries(self.first), self.actions] = self.choices
        return grid
