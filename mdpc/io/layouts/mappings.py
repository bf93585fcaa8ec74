"""Mappings, from Python or JSON: nested, with tuples for keys, or as `mdpc solve` prints them."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from numbers import Integral
from typing import Any

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.io.floats import epsilon_of
from mdpc.io.keys import ActionNames, locate_actions
from mdpc.io.layouts.entries import POLICY, Entries, Q, TableKind, V, are_filled, locate_entries
from mdpc.io.matrices import as_array
from mdpc.io.sheets.sheet import Column, quoted, read_numbers
from mdpc.model.model import Model
from mdpc.model.numbers import objects

# A step or None, a state, and its content: a number, an action, or a number per action.
Item = tuple[object, object, object]

_SCALARS = (float, int, str)


def from_items(
    model: Model, wanted: TableKind, source: str, items: Iterable[Item], are_indices: bool = False
) -> Entries:
    """Entries from one item for each state, or for each pair of state and action."""
    steps: list[object] = []
    states: list[object] = []
    counts: list[int] = []
    actions: list[object] = []
    cells: list[Any] = []
    types, width = set[object](), len(model.actions)
    for step, state, content in items:
        if type(content) not in (dict, *_SCALARS):
            types.add(
                getattr(as_array(content) if hasattr(content, "detach") else content, "dtype", None)
            )
            content = _plain(content)
        if isinstance(content, dict) and not _is_number(content):
            own_actions, own_cells = list(content), list(content.values())
        else:
            own_actions, own_cells = _by_number(content, wanted, width, f"{source}, state {state}")
        if own_actions and not wanted.is_per_action and own_actions != [None]:
            raise SpecError(f"{source}, state {state}: a {wanted.noun} has one number for a state")
        steps.append(step)
        states.append(state)
        counts.append(len(own_cells))
        actions += own_actions
        cells += own_cells
    if not states:
        raise SpecError(f"{source} has no entries")
    if len({step is None for step in steps}) > 1:
        raise SpecError(f"some entries of {source} have a step, and some have none")
    rows = np.repeat(np.arange(len(states)), counts)
    step_column = None if steps[0] is None else Column("step", steps, lambda _: source)
    state_column = Column("", states, lambda _: source)
    keys = locate_entries(
        model, step_column, state_column, None, np.ones(len(states)), are_indices=are_indices
    )

    def where(at: int) -> str:
        return f"{source}, state {states[rows[at]]}"

    kinds = set(map(type, cells))
    if dict in kinds:
        cells = [cell["value"] if _is_number(cell) else cell for cell in cells]
    column = Column("", cells, where)
    (values,) = read_numbers(column)
    filled = are_filled(column, values)
    if wanted is POLICY and Fraction in kinds and np.isfinite(values).all():
        values = objects(
            c if type(c) is Fraction else x for c, x in zip(cells, values, strict=True)
        )
    types |= {np.dtype(kind) for kind in kinds if issubclass(kind, np.floating)}
    return Entries(
        None if keys.steps is None else keys.steps[rows],
        keys.positions[rows],
        locate_actions(model, Column("", actions, where)),
        values,
        lambda _: source,
        max(
            (epsilon_of(dtype) for dtype in types if isinstance(dtype, np.dtype)),
            default=keys.epsilon,
        ),
    ).take(filled)


def from_mapping(
    model: Model, wanted: TableKind, source: str, mapping: Mapping[Any, Any]
) -> Entries:
    solved = mapping.get("states") if isinstance(mapping, dict) else None
    if not (isinstance(solved, list) and solved and all(isinstance(x, dict) for x in solved)):
        return from_items(model, wanted, source, _KeyParser(model, wanted).items(mapping))
    field = {Q: "q", V: "v", POLICY: "policy"}.get(wanted, "visits")
    if not any(field in entry for entry in solved):
        raise SpecError(f'the states in {source} have no "{field}"')
    items = ((x.get("step"), x.get("state", x.get("index")), x.get(field)) for x in solved)
    is_counted = model.states.is_counted or "state" not in solved[0]
    entries = from_items(model, wanted, source, items, is_counted)
    are_costs = mapping.get("objective") == "cost" and wanted in (Q, V)
    return entries._replace(values=0 - entries.values) if are_costs else entries


def from_steps(model: Model, wanted: TableKind, source: str, mappings: Iterable[object]) -> Entries:
    keys = _KeyParser(model, wanted)
    items = (item for step, mapping in enumerate(mappings) for item in keys.at_step(step, mapping))
    return from_items(model, wanted, source, items)


class _KeyParser:
    """Tells the step, the state and the action apart, in keys and in levels of nesting."""

    def __init__(self, model: Model, wanted: TableKind) -> None:
        self._wanted, self._slots = wanted, len(model.states.shape)
        self._has_steps = model.objective.horizon is not None
        self._actions, self._width = ActionNames(model).named, len(model.actions)
        self._labels = model.states.layout.variables[0].labels or ()

    def items(self, mapping: Mapping[Any, Any]) -> Iterator[Item]:
        is_by_action = self._wanted.is_per_action and all(
            isinstance(key, str) and key in self._actions and key not in self._labels
            for key in mapping
        )
        has_columns = all(isinstance(column, Mapping) for column in mapping.values())
        if has_columns and (is_by_action or self._are_numbered_columns(mapping)):
            for action, column in mapping.items():
                yield from ((*self._split(key), {action: x}) for key, x in column.items())
        elif self._has_steps and any(map(self._is_a_step, mapping.values())):
            for step, own in mapping.items():
                yield from self.at_step(step, own)
        else:
            yield from map(self._item, mapping, mapping.values())

    def _are_numbered_columns(self, mapping: Mapping[Any, Any]) -> bool:
        """As pandas writes an array: a key for each action, over too many keys to be actions."""
        return (
            self._wanted.is_per_action
            and not self._has_steps
            and len(mapping) == self._width
            and list(map(str, mapping)) == list(map(str, range(self._width)))
            and all(len(column) > self._width for column in mapping.values())
        )

    def at_step(self, step: object, mapping: object) -> Iterator[Item]:
        if not isinstance(mapping, Mapping):
            raise SpecError(f"step {step} holds {quoted(mapping)}, not a mapping from states")
        return ((step, *self._item(key, content)[1:]) for key, content in mapping.items())

    def _is_a_step(self, content: object) -> bool:
        """Whether it has one level of nesting more than a state's content."""
        if not isinstance(content, Mapping) or not content or _is_number(content):
            return False
        key, inner = next(iter(content.items()))
        if not self._wanted.is_per_action or isinstance(key, tuple):
            return True
        if isinstance(inner, str):
            return self._wanted is POLICY and "".join(inner.split()) in self._actions
        return np.iterable(inner) and not _is_number(inner)

    def _item(self, key: object, content: object) -> Item:
        if self._wanted.is_per_action and (type(content) in _SCALARS or not np.iterable(content)):
            if isinstance(key, str) and key.startswith("(") and self._wanted is not POLICY:
                key = key[1:].removesuffix(")").rpartition(",")[::2]
            if isinstance(key, tuple) and len(key) > 1 and self._ends_in_action(key, content):
                key, content = key[0] if len(key) == 2 else key[:-1], {key[-1]: content}
        return *self._split(key), content

    def _ends_in_action(self, key: tuple[object, ...], content: object) -> bool:
        if self._wanted is not POLICY:
            return True
        if content is None or (
            isinstance(content, str) and "".join(content.split()) in self._actions
        ):
            return False
        return key[-1] in self._actions or not isinstance(content, Integral | str)

    def _split(self, key: object) -> tuple[object, object]:
        if not (self._has_steps and isinstance(key, tuple)):
            return None, key
        if len(key) == 2 and (self._slots != 2 or isinstance(key[1], tuple) or "=" in str(key[1])):
            return key
        return (key[0], key[1:]) if len(key) == self._slots + 1 else (None, key)


def _plain(content: object) -> object:
    """Tensors, arrays and other containers as Python's own numbers, lists and dicts."""
    if isinstance(content, Mapping):
        return dict(content)
    if hasattr(content, "detach") or isinstance(content, np.ndarray | np.generic):
        return as_array(content).squeeze().tolist()
    if (
        isinstance(content, tuple)
        and len(content) == 2
        and content[1] is None
        and hasattr(content[0], "dtype")
    ):
        # Stable-Baselines3 predicts an action and a recurrent state.
        return _plain(content[0])
    return list(content) if isinstance(content, tuple) else content


def _is_number(content: object) -> bool:
    """Whether it is a number as mdpc writes one in JSON."""
    return (
        isinstance(content, dict)
        and "value" in content
        and ("exact" in content or "lower" in content or (len(content) == 1))
    )


def _by_number(
    content: object, wanted: TableKind, width: int, place: str
) -> tuple[list[object], list[object]]:
    """The actions and cells in a list, a number or a chosen action."""
    if isinstance(content, list) and wanted.is_per_action and len(content) == width:
        return list(range(width)), content
    if isinstance(content, list) and len(content) == 1:
        content = content[0]
    if content is None or content == []:
        return [], []
    if not isinstance(content, list):
        if wanted is POLICY:
            return [content], [1]
        if not wanted.is_per_action or width == 1:
            return [0 if wanted.is_per_action else None], [content]
    expected = f"a number for each of {width} actions" if wanted.is_per_action else "one number"
    raise SpecError(f"{place}: a {wanted.noun} needs {expected}, not {quoted(content)}")
