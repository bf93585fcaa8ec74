"""The front end for a `.csv` file with one row for each outcome of each action."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.base.files import read_bytes
from mdpc.base.numbers.numerals import to_float
from mdpc.io.data.tables import filled_columns, open_sheet, plain_text
from mdpc.io.floats import ImportedFloats, ProbabilityRows, is_negative_residue
from mdpc.io.listing import model_of_outcomes
from mdpc.io.loading import LoadRequest
from mdpc.io.options import read_objective, starting_in
from mdpc.io.sheets.sheet import Column, Sheet, quoted, read_exact_numbers, read_flags
from mdpc.model.graph import offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.states import Layout, StateSpace, Variable
from mdpc.native.kernels import Array

# Each column's title, and the plain names that it may have.
_COLUMNS = {
    "state": ("state", "s", "from"),
    "action": ("action", "a"),
    "next_state": ("nextstate", "state'", "s'", "next", "to"),
    "probability": ("probability", "prob", "p"),
    "reward": ("reward", "r"),
}
_TERMINATED = ("terminated", "done", "terminal")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
# What may differ between two spellings of one name. `1_11` and `11_1` are two names.
_SLIPS = re.compile(r"(?<!\d)[\s_]|[\s_](?!\d)|[\u200b-\u200f\ufeff]|\.0*$")
_LARGEST_NUMBERED = 2**24


def load(request: LoadRequest) -> Model:
    name, (values, discount, horizon) = request.name, request.settings[:3]
    if values:
        raise SpecError(f"{name} holds only numbers, so it has no `{next(iter(values))}` to set")
    sheet = open_sheet(name, read_bytes(name, "TABLE_BYTES"), _COLUMNS)
    places = _places(sheet)
    state, action, following, chance, reward, *flags = filled_columns(sheet, places)
    objective = read_objective(discount, horizon)
    states, (source, successor), doubts = _states(state, following)
    actions, taken = _actions(action)
    (chances, chance_codes), (rewards, reward_codes) = read_exact_numbers(chance, reward)
    floats = np.fromiter(map(to_float, chances), float, len(chances))[chance_codes]
    is_residue = is_negative_residue(floats, ImportedFloats(floats).epsilon)
    for row in np.flatnonzero((floats < 0) & ~is_residue | (floats > 2))[:1].tolist():
        raise chance.error(row, "is not a probability")
    pairs, first_row, choice = np.unique(
        source * len(actions) + taken, return_index=True, return_inverse=True
    )
    kept = np.flatnonzero(floats > 0)
    kept = kept[np.argsort(choice[kept], kind="stable")]
    first = offsets(np.bincount(choice[kept], minlength=len(pairs)))

    def name_of(number: int) -> str:
        row = int(first_row[number])
        where = f"state {states.name(source[row])}, action {actions[taken[row]]}"
        return f"{where} ({state.where(row)})"

    given = ImportedFloats(floats[kept], exact=chances[chance_codes[kept]])
    probability, notices = ProbabilityRows.of(first, given).probabilities(name_of)
    return model_of_outcomes(
        states,
        actions,
        offsets(np.bincount(pairs // len(actions), minlength=len(states))),
        pairs % len(actions),
        starting_in(source[:1], Numbers.of([1])),
        objective,
        first=first,
        probability=probability,
        successor=successor[kept],
        reward=Numbers.of(rewards).take(reward_codes[kept]),
        ended=read_flags(flags[0])[kept] if flags else np.zeros(len(kept), bool),
    ).with_warnings(*_unread(sheet, places), *doubts, *notices)


def _places(sheet: Sheet) -> list[int]:
    found = {title: sheet.find(names) for title, names in _COLUMNS.items()}
    if missing := [f"`{title}`" for title, place in found.items() if place is None]:
        notes = (
            f"its columns are {listing(sheet.header)}",
            f"a transition table has {', '.join(_COLUMNS)}, and optionally terminated",
        )
        raise SpecError(Diagnostic(f"{sheet.source} has no column {missing[0]}", notes=notes))
    return [place for place in (*found.values(), sheet.find(_TERMINATED)) if place is not None]


def _unread(sheet: Sheet, places: list[int]) -> Iterator[Diagnostic]:
    """One of these may be `terminated` under another title."""
    if titles := [x for at, x in enumerate(sheet.header) if sheet.names[at] and at not in places]:
        message = f"these columns of {sheet.source} are not read: {listing(map(quoted, titles))}"
        yield Diagnostic(message, severity="note")


def _states(state: Column, following: Column) -> tuple[StateSpace, list[Array], list[Diagnostic]]:
    """Whole numbers are the states' indices. Other names are numbered as they first appear."""
    (names, positions), doubts = _names(state, following), list[Diagnostic]()
    if (numbers := _as_numbers(names)) is not None and numbers.max() < _LARGEST_NUMBERED:
        layout = Layout([Variable("", 0, int(numbers.max()))])
        numbers, place = np.unique(numbers, return_inverse=True)
        positions = [place[codes] for codes in positions]
    else:
        doubts = _check_spelling(names, following, *positions)
        layout, numbers = Layout([Variable("", 0, len(names) - 1, names)]), np.arange(len(names))
    return StateSpace(layout, layout.pack(numbers[:, None])), positions, doubts


def _check_spelling(
    names: Sequence[str], column: Column, source: Array, successor: Array
) -> list[Diagnostic]:
    """A state with no rows is terminal, so a slip in a next state would silently end episodes."""

    def spelling(number: int) -> str:
        name = unicodedata.normalize("NFKC", names[number]).casefold()
        return _SLIPS.sub("", name)

    # States with rows are numbered first.
    count = int(source.max()) + 1
    acting = {spelling(number): names[number] for number in range(count)}
    for number in range(count, len(names)):
        if (other := acting.get(spelling(number))) is not None:
            problem = f"has no rows of its own, but `{other}` has"
            hint = "spell them alike, or give a terminal state a name that differs more"
            raise column.error(int(np.argmax(successor == number)), problem, hint)
    twins = ((names[number], acting[spelling(number)]) for number in range(count))
    return [
        Diagnostic(f"`{one}` and `{other}` are read as two states", severity="warning")
        for one, other in twins
        if one != other
    ][:1]


def _actions(column: Column) -> tuple[Sequence[str | int], Array]:
    names, (codes,) = _names(column)
    numbers = _as_numbers(names)
    if numbers is None:
        return names, codes
    distinct, place = np.unique(numbers, return_inverse=True)
    is_counted = distinct[-1] == len(distinct) - 1
    return distinct.tolist() if is_counted else list(map(str, distinct.tolist())), place[codes]


def _names(*columns: Column) -> tuple[tuple[str, ...], list[Array]]:
    """The different names in these columns, and each cell's number among them."""
    numbers: dict[str, int] = {}
    found = []
    for column in columns:
        distinct, codes = column.distinct()
        names = [x if x.isdecimal() else plain_text(x) for x in distinct.cells]
        for row in (row for row, name in enumerate(names) if not name or _CONTROL.search(name)):
            raise distinct.error(row, f"is no name, in the column `{column.name}`")
        found.append(np.array([numbers.setdefault(x, len(numbers)) for x in names])[codes])
    return tuple(numbers), found


def _as_numbers(names: Sequence[str]) -> Array | None:
    """pandas writes `3.0` in a column that it has made floats."""
    digits = [name.removesuffix(".0") for name in names]
    if not all(text.isdecimal() and len(text) < 18 for text in digits):
        return None
    return np.fromiter(map(int, digits), np.int64, len(digits))
