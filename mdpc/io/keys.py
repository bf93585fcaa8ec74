"""Looks up whole columns of states and actions in a model, however users write them."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from mdpc.base.diagnostics import listing, suggest
from mdpc.io.sheets.sheet import Column, is_blank
from mdpc.model.model import Model
from mdpc.model.states import BOOL_LABELS, StateSpace, Variable, sort_keys
from mdpc.native.kernels import Array

UNREACHABLE = NO_ACTION = -1

_WRAPPERS = re.compile(r"np\.\w+\(|\btensor\(|\barray\(|dtype=[\w.]+")
_PUNCTUATION = str.maketrans(
    dict.fromkeys("()[]{},;'\"，（）\u200b\ufeff", " ") | {":": "=", "−": "-"}
)
_END = "\x01"
_INVALID = np.iinfo(np.int64).min
_MOST_SUGGESTED = 2000


def locate_states(
    states: StateSpace, column: Column, *, also: Array | None = None, are_indices: bool = False
) -> Array:
    """The position of each cell's state: `row=0,col=1`, `(0, 1)`, an index, or a row of an array.

    The packed states in `also` are numbered on from the model's. Any other state within the
    variables' ranges is UNREACHABLE, and one outside them is an error. `are_indices` settles a
    bare number that could also be the only variable's value.
    """
    cells = column.cells
    if isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf":
        whole = (
            (cells == np.floor(cells)) & (np.abs(cells) < 2.0**63)
            if cells.dtype.kind == "f"
            else True
        )
        numbers = np.where(whole, cells, 0).astype(np.int64)
        numbers = np.where(whole, numbers, _INVALID).reshape(len(cells), cells[:1].size or 1)
        if numbers.shape[1] == 1:
            words = _from_numbers(states, column, numbers[:, 0], are_indices)
        else:
            words = _from_values(states, column, list(numbers.T))
        return _positions(states, words, also)
    distinct, codes = column.distinct()
    if states.by_label and all(text in states.by_label for text in distinct.cells):
        words = states.layout.pack([[states.by_label[text]] for text in distinct.cells])
        return np.asarray(_positions(states, words, also)[codes])
    words = np.empty((len(distinct.cells), states.layout.word_count), np.int64)
    for rows, tokens in _group_by_pattern(distinct):
        own = distinct if len(rows) == len(words) else distinct.take(rows)
        words[rows] = _from_tokens(states, own, tokens, are_indices)
    return np.asarray(_positions(states, words, also)[codes])


def locate_actions(model: Model, column: Column) -> Array:
    """The number of each cell's action, given by name or number; NO_ACTION for a blank cell."""
    cells, count = column.cells, len(model.actions)
    are_numbers = isinstance(cells, np.ndarray) and cells.dtype.kind in "iu" and cells.ndim == 1
    if are_numbers and cells.min(initial=0) >= 0 and cells.max(initial=0) < count:
        return np.asarray(cells, np.int64)
    names, (distinct, codes) = ActionNames(model), column.distinct()
    numbers = [names.number(text) for text in distinct.cells]
    for row, text in enumerate(distinct.cells):
        if numbers[row] is None:
            if not is_blank(text) and text != "nan":
                raise distinct.error(row, "is not an action of this model", *names.hints(text))
            numbers[row] = NO_ACTION
    return np.asarray(np.array(numbers, np.int64)[codes])


class ActionNames:
    """Finds an action by its name or number, and where that is unambiguous also in another case,
    or by its argument alone: `up` for `move(up)`."""

    def __init__(self, model: Model) -> None:
        self._actions = model.actions
        self.named = {
            _without_spaces(a): n for n, a in enumerate(model.actions) if isinstance(a, str)
        }
        aliases = [(name.casefold(), number) for name, number in self.named.items()]
        aliases += [
            (name.partition("(")[2][:-1], number) for name, number in aliases if "(" in name
        ]
        uses = Counter(name for name, _ in aliases)
        self._aliases = {name: n for name, n in aliases if uses[name] == 1 and name.isidentifier()}
        self._aliases |= {name: n for name, n in aliases[: len(self.named)] if uses[name] == 1}

    def number(self, text: str) -> int | None:
        name = _without_spaces(text)
        if name in self.named:
            return self.named[name]
        tokens = _tokens(text)
        if len(tokens) == 1 and 0 <= (number := _integer(tokens[0])) < len(self._actions):
            return number
        return self._aliases.get(name.casefold())

    def hints(self, text: str) -> tuple[str, ...]:
        numbers = f"0 to {len(self._actions) - 1}"
        if not self.named:
            return (f"the actions are {numbers}",)
        near = suggest(text[:200], list(self.named)[:_MOST_SUGGESTED])
        return *near, f"the actions are {listing(self._actions)}, numbered {numbers}"


def _without_spaces(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split()).strip("'\"\u200b\ufeff")


def _tokens(text: str) -> list[str]:
    """Splits `row=0, col=1` into `row=`, `0`, `col=` and `1`."""
    if "np." in text or "tensor" in text or "array" in text:
        text = _WRAPPERS.sub(" ", text)
    text = text.translate(_PUNCTUATION)
    if " =" in text:
        text = " ".join(text.split()).replace(" =", "=")
    return text.replace("=", "= ").split()


def _group_by_pattern(texts: Column) -> list[tuple[Array, list[list[str]]]]:
    """The rows of cells that name the same variables, with their tokens as columns."""
    count = len(texts.cells)
    if count == 0:
        return []
    first, tokens = _tokens(texts.cells[0]), _tokens(f" {_END} ".join([*texts.cells, ""]))
    width = len(first) + 1
    if len(tokens) == count * width and tokens[width - 1 :: width].count(_END) == count:
        columns = [tokens[at::width] for at in range(width - 1)]
        if all(c.count(c[0]) == count for c in columns if c[0].endswith("=")):
            return [(np.arange(count), columns)]
    groups, each = defaultdict(list), [_tokens(text) for text in texts.cells]
    for row, own in enumerate(each):
        groups[tuple(token if token.endswith("=") else "" for token in own)].append(row)
    return [
        (np.array(rows), [list(column) for column in zip(*(each[r] for r in rows), strict=True)])
        for rows in groups.values()
    ]


def _from_tokens(
    states: StateSpace, column: Column, tokens: list[list[str]], are_indices: bool
) -> Array:
    by_name: dict[str, list[list[str]]] = {}
    current = by_name.setdefault("", [])
    for own in tokens:
        if own[0].endswith("="):
            current = by_name.setdefault(own[0][:-1], [])
        else:
            current.append(own)
    variables, slots = states.layout.variables, states.layout.slots
    ordered = by_name[""]
    if len(by_name) > 1:
        sizes = {name: len(group) for name, group in by_name.items() if name or group}
        if sizes != {variable.name: variable.length or 1 for variable in variables}:
            raise _not_a_state(states, column, 0)
        ordered = [own for variable in variables for own in by_name[variable.name]]
    elif len(ordered) == 1 and (len(slots) > 1 or variables[0].labels is None):
        numbers = _integers(ordered[0])
        if len(slots) > 1 or not column.cells[0].lstrip().startswith("("):
            return _from_numbers(states, column, numbers, are_indices)
    if len(ordered) != len(slots):
        raise _not_a_state(states, column, 0)
    values = [_values(slot.variable, own) for slot, own in zip(slots, ordered, strict=True)]
    return _from_values(states, column, values)


def _from_numbers(states: StateSpace, column: Column, numbers: Array, are_indices: bool) -> Array:
    """Packed states from bare numbers, which are indices or else the only variable's values."""
    only, is_index = states.layout.variables[0], (numbers >= 0) & (numbers < states.index_count)
    could_be_values = len(states.shape) == 1 and (only.low != 0 or states.is_ranked)
    is_value = (numbers >= only.low) & (numbers <= only.high)
    if could_be_values and not are_indices and len(numbers) and is_value.all():
        if not is_index.all():
            return _from_values(states, column, [numbers])
        hint = f"write `{only.name}={numbers[0]}`, or call the column `{only.name}` or `index`"
        raise column.error(0, f"could be a state's index or a value of {only.name}", hint)
    if not is_index.all():
        raise _not_a_state(states, column, int(is_index.argmin()))
    if states.is_ranked:
        words = np.full((states.index_count, states.layout.word_count), -1)
        words[states.indices] = states.words
        return np.asarray(words[numbers])
    values = []
    for slot in reversed(states.layout.slots):
        numbers, offset = np.divmod(numbers, slot.variable.size)
        values.append(offset + slot.variable.low)
    return states.layout.pack(np.column_stack(values[::-1]))


def _from_values(states: StateSpace, column: Column, values: list[Array]) -> Array:
    if len(values) != len(states.shape):
        raise _not_a_state(states, column, 0)
    for slot, own in zip(states.layout.slots, values, strict=True):
        for row in np.flatnonzero((own < slot.variable.low) | (own > slot.variable.high))[:1]:
            raise _not_a_state(states, column, row)
    return states.layout.pack(np.column_stack(values))


def _positions(states: StateSpace, words: Array, also: Array | None) -> Array:
    known = states.words if also is None else np.concatenate([states.words, also])
    have, wanted = sort_keys(known), sort_keys(words)
    order = np.argsort(have)
    found = order[np.minimum(np.searchsorted(have[order], wanted), len(order) - 1)]
    return np.where(have[found] == wanted, found, UNREACHABLE)


def _values(variable: Variable, tokens: Sequence[str]) -> Array:
    if variable.labels is None:
        return _integers(tokens)
    numbers = {label: number for number, label in enumerate(variable.labels)}
    if variable.labels == BOOL_LABELS:
        numbers |= {f(label): n for label, n in numbers.items() for f in (str.title, str.upper)}
        numbers |= {"np.False_": 0, "np.True_": 1}
    numbers |= {token: _integer(token) for token in set(tokens) - numbers.keys()}
    return np.fromiter(map(numbers.__getitem__, tokens), np.int64, len(tokens))


def _integers(tokens: Sequence[str]) -> Array:
    with suppress(ValueError, OverflowError):
        return np.fromiter(map(int, tokens), np.int64, len(tokens))
    return np.fromiter(map(_integer, tokens), np.int64, len(tokens))


def _integer(token: str) -> int:
    try:
        number = float(token)
    except ValueError:
        return _INVALID
    return int(number) if number.is_integer() and abs(number) < 2**53 else _INVALID


def _not_a_state(states: StateSpace, column: Column, row: int) -> Exception:
    notes = [f"states are numbered 0 to {states.index_count - 1:,}"]
    if not states.is_counted:
        text = str(column.cells[row])[:200]
        near = suggest(text, states.names(states.order[:_MOST_SUGGESTED]))
        notes = [*near, f"states are written like `{states.name(0)}`, or {notes[0][11:]}"]
    return column.error(row, "is not a state of this model", *notes)
