"""The front end for POMDPs in Cassandra's format, as pomdp-solve and SARSOP read it.

A state of the model is a state of the file with the last observation, which is `none` at first.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product, repeat
from typing import NamedTuple, NoReturn

import numpy as np
from flint import fmpq

from mdpc.base import limits
from mdpc.base.diagnostics import (
    Diagnostic,
    LimitError,
    OverLimit,
    Source,
    Span,
    SpecError,
    suggest,
)
from mdpc.base.numbers.numerals import parse_decimal, show
from mdpc.io.loading import LoadRequest
from mdpc.io.options import read_objective, starting_in
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, Graph, entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.outcomes import Feature, ListedLaw
from mdpc.model.states import Layout, StateSpace, Variable
from mdpc.native.kernels import Array

_TOKEN = re.compile(r"#[^\n\r]*|([:*]|[^\s:*#]+)")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_SETS = ("states", "actions", "observations")
_SECTIONS = ("discount", "values", *_SETS, "start", "T", "O", "R")
_AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
_LARGEST_MISS = fmpq(1, 100_000)
# A row maps a column to an index into `_Reader.numbers`, where 0 and 1 stand for themselves.
Row = dict[int, int]


class _Change(NamedTuple):
    """An entry of T or O at the token `at`, with a row for each state. It is only written out once
    the whole file is known to be within the limit."""

    actions: Sequence[int]
    states: Sequence[int]
    rows: Iterable[Row]
    is_partial: bool
    at: int


def load(request: LoadRequest) -> Model:
    values, discount, horizon = request.settings[:3]
    if values:
        name = next(iter(values))
        raise SpecError(f"{request.name} holds only numbers, so it has no `{name}` to set")
    reader = _Reader(request.source())
    reader.read()
    return reader.model(discount, horizon)


class _Reader:
    """Later entries overwrite earlier ones. `at` is the place of the next token."""

    def __init__(self, source: Source) -> None:
        self.source, self.at = source, 0
        self.tokens = [*filter(None, _TOKEN.findall(source.text)), "", "", ""]
        self.numbers: list[fmpq] = [fmpq(0), fmpq(1)]
        self._codes: dict[str, int] = {}
        self.names: dict[str, dict[str, int]] = {}
        self.sizes: dict[str, int] = {}
        self.discount: str | None = None
        self.is_cost = False
        self.start: Row | None = None
        self.changes: dict[str, list[_Change]] = {"T": [], "O": []}
        self.rewards: list[tuple[list[int | None], Array]] = []
        self._rescaled: list[int] = []
        self._entries = 0

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        return [x.span() for x in _TOKEN.finditer(self.source.text) if x[1]] or [(0, 0)]

    def span(self, at: int) -> Span:
        return Span(self.source, *self._spans[min(at, len(self._spans) - 1)])

    def fail(self, message: str, at: int | None = None, *notes: str) -> NoReturn:
        raise SpecError(Diagnostic(message, self.span(self.at if at is None else at), notes))

    def expected(self, what: str, *notes: str) -> NoReturn:
        token = self.tokens[self.at]
        found = f"`{token:.40}`" if token else "the end of the file"
        self.fail(f"expected {what}, but found {found}", None, *notes)

    def accept(self, *tokens: str) -> str:
        token = self.tokens[self.at] if self.tokens[self.at] in tokens else ""
        self.at += bool(token)
        return token

    def words(self) -> Sequence[str]:
        """The tokens up to the next section, which are not consumed."""
        end, tokens = self.at, self.tokens
        while tokens[end] and tokens[end + 1] != ":":
            if tokens[end] == "start" and tokens[end + 2] == ":":
                break
            end += 1
        return tokens[self.at : end]

    def read(self) -> None:
        while self.tokens[self.at]:
            begin = self.at
            if not (section := self.accept(*_SECTIONS)):
                hints = suggest(self.tokens[begin], _SECTIONS)
                if _NUMBER.fullmatch(self.tokens[begin]) and begin:
                    hints = ("the entry before it has too many numbers",)
                self.expected("a section, such as `states:` or `T:`", *hints)
            subset = self.accept("include", "exclude") if section == "start" else ""
            if not self.accept(":"):
                self.expected("`:`")
            if section in _AXES:
                self.require(_SETS, begin)
                self.read_entry(section, begin)
            elif section in _SETS:
                self.read_set(section, begin)
            elif section == "start":
                self.require(["states"], begin)
                self.start = self.read_start(subset, begin)
            elif section == "values":
                self.is_cost = "cost" in (
                    self.accept("reward", "cost") or self.expected("`reward` or `cost`")
                )
            elif self.numbers[self.read_number(is_probability=True)] <= 1:
                self.discount = self.tokens[self.at - 1]
            else:
                self.fail("the discount must be from 0 to 1", self.at - 1)
        self.require(_SETS, self.at)

    def require(self, sets: Sequence[str], at: int) -> None:
        for name in sets:
            if name not in self.sizes:
                self.fail(f"`{name}:` is missing before this", at)

    def read_set(self, kind: str, begin: int) -> None:
        words = self.words()
        if kind in self.sizes:
            self.fail(f"the {kind} are declared twice", begin)
        self.check_names(words)
        is_count = len(words) == 1 and words[0].isascii() and words[0].isdigit()
        self.sizes[kind] = int(words[0][:18]) if is_count else len(words)
        if not self.sizes[kind]:
            self.expected(f"a count or the names of the {kind}")
        self.check_size(
            self.sizes[kind] * self.sizes.get("actions" if kind == "states" else "states", 1)
        )
        names = self.names[kind] = {}
        for number, word in enumerate(() if is_count else words):
            if names.setdefault(word, number) != number or word == "*":
                self.fail(f"`{word}` cannot name another of the {kind}", self.at + number)
        self.at += len(words)

    def check_names(self, words: Sequence[str]) -> None:
        """A list of names has no end mark, so it would take in a stray comment or section."""
        for at, word in enumerate(words, self.at):
            if word.startswith(("//", "/*", "%")):
                self.fail("a comment starts with `#`", at)
            if word[-1] in ",;" or (len(words) == 1 and "," in word):
                self.fail("only spaces separate names, and nothing ends them", at)
            if word in _SECTIONS and at + 1 < self.at + len(words):
                before, own, after = (self.span(at + step).line for step in (-1, 0, 1))
                if before < own == after:
                    self.fail(f"a `:` is missing after `{word}`", at)

    def check_size(self, entries: int) -> None:
        if entries > limits.POMDP_BRANCHES:
            message = f"{self.source.name} has over {limits.POMDP_BRANCHES:,} entries"
            raise LimitError(message, limit="POMDP_BRANCHES")

    def read_index(self, kind: str) -> int | None:
        """None for `*`."""
        token = self.tokens[self.at]
        number = self.names[kind].get(token)
        if number is None and token != "*":
            if not (token.isascii() and token.isdigit() and int(token[:18]) < self.sizes[kind]):
                wanted = f"one of the {self.sizes[kind]:,} {kind}"
                self.expected(wanted, *suggest(token, list(self.names[kind])[:1000]))
            number = int(token)
        self.at += 1
        return number

    def read_number(self, is_probability: bool) -> int:
        token = self.tokens[self.at]
        if (code := self._codes.get(token)) is None:
            if not _NUMBER.fullmatch(token):
                self.expected("a number")
            try:
                number = fmpq(parse_decimal(token.lstrip("+-"))) * (-1 if token[0] == "-" else 1)
            except (OverLimit, ValueError):
                self.fail("this number is too long or too large")
            code = self._codes[token] = int(number) if number in (0, 1) else self.coded(number)
        if is_probability and code and token[0] == "-":
            self.fail("this cannot be negative")
        self.at += 1
        return code

    def coded(self, number: fmpq) -> int:
        self.numbers.append(number)
        return len(self.numbers) - 1

    def uniform(self, columns: Sequence[int]) -> Row:
        return dict.fromkeys(columns, self.coded(fmpq(1, len(columns))))

    def read_row(self, width: int) -> Row:
        return {at: code for at in range(width) if (code := self.read_number(True))}

    def read_start(self, subset: str, begin: int) -> Row:
        count, words = self.sizes["states"], self.words()
        if not subset and self.accept("uniform"):
            return self.uniform(range(count))
        is_index = len(words) == 1 and words[0].isdigit() and (count > 1 or words[0] == "0")
        if not (subset or is_index) and words and _NUMBER.fullmatch(words[0]):
            return self.balanced(self.read_row(count), "the start", begin)
        listed = {self.read_index("states") for _ in words}
        states = [x for x in range(count) if bool(listed & {x, None}) != (subset == "exclude")]
        if not states:
            self.fail("the start has no state", begin)
        return self.uniform(states)

    def read_entry(self, table: str, begin: int) -> None:
        axes = _AXES[table]
        given = [self.read_index("actions")]
        while len(given) < len(axes) and self.accept(":"):
            given.append(self.read_index(axes[len(given)]))
        if table == "R":
            if len(given) == 1:
                self.expected("`:` and a state")
            shape = [self.sizes[kind] for kind in axes[len(given) :]]
            codes = [self.read_number(False) for _ in product(*map(range, shape))]
            self.rewards.append((given, np.reshape(codes, shape)))
            return
        count, width = self.sizes["states"], self.sizes[axes[2]]
        actions = range(self.sizes["actions"]) if given[0] is None else [given[0]]
        states = range(count) if given[1:2] in ([], [None]) else [given[1] or 0]
        rows: Iterable[Row]
        if is_partial := len(given) == 3 and given[2] is not None:
            rows, size = repeat({given[2] or 0: self.read_number(True)}), len(states)
        elif (row := self.read_shared_row(table, len(given), width)) is not None:
            rows, size = repeat(row), max(1, len(row)) * len(states)
        elif width == count and self.accept("identity"):
            rows, size = ({state: 1} for state in states), count
        else:
            rows = [self.read_row(width) for _ in states]
            size = sum(map(len, rows))
        self._entries += size * len(actions)
        self.check_size(self._entries)
        self.changes[table].append(_Change(actions, states, rows, is_partial, begin))

    def read_shared_row(self, table: str, given: int, width: int) -> Row | None:
        """The row after so many indices. None if each state has its own."""
        if given == 3:
            code = self.read_number(True)
            return dict.fromkeys(range(width) if code else (), code)
        if self.accept("uniform"):
            return self.uniform(range(width))
        if table == "T" and self.accept("reset"):
            return self.start or self.uniform(range(width))
        return self.read_row(width) if given == 2 else None

    def balanced(self, row: Row, what: str, at: int) -> Row:
        total = sum(map(self.numbers.__getitem__, row.values()), fmpq(0))
        if total == 1:
            return row
        if abs(total - 1) >= _LARGEST_MISS:
            self.fail(f"{what} sums to {show(total)}, not 1", at)
        self._rescaled.append(at)
        return {
            column: code and self.coded(self.numbers[code] / total) for column, code in row.items()
        }

    def labels(self, kind: str) -> Sequence[str | int]:
        return list(self.names[kind]) or range(self.sizes[kind])

    def table(self, name: str) -> tuple[Array, Array, Array]:
        """T or O in compressed rows, by state and then action: offsets, columns and codes."""
        written: dict[tuple[int, int], Row] = {}
        places: dict[tuple[int, int], int] = {}
        for change in self.changes.pop(name):
            for state, row in zip(change.states, change.rows, strict=False):
                for action in change.actions:
                    if change.is_partial:
                        written.setdefault((action, state), {}).update(row)
                    else:
                        written[action, state] = dict(row)
                    places[action, state] = change.at
        states, actions, rows = self.labels("states"), self.labels("actions"), []
        for state, action in product(range(len(states)), range(len(actions))):
            row = written.get((action, state), {})
            if list(row.values()) != [1]:
                what = f"the row `{name}: {actions[action]} : {states[state]}`"
                if (at := places.get((action, state))) is None:
                    raise SpecError(f"{self.source.name} does not give {what}")
                row = self.balanced(row, what, at)
            rows.append(sorted(pair for pair in row.items() if pair[1]))
        columns, codes = np.array([pair for row in rows for pair in row]).T
        return offsets(list(map(len, rows))), columns, codes

    def reward_codes(self, first: Array, columns: Sequence[Array]) -> Array:
        """For outcomes in rows by state and action, with these actions, states, next states and
        observations."""
        codes, width = np.zeros(first[-1], np.int64), self.sizes["actions"]
        for given, values in self.rewards:
            action, state = given[:2]
            low, high = (
                (0, len(first) - 1) if state is None else (state * width, (state + 1) * width)
            )
            if state is not None and action is not None:
                low, high = low + action, low + action + 1
            at = np.arange(first[low], first[high])
            for wanted, column in zip(given, columns, strict=False):
                at = at if wanted is None else at[column[at] == wanted]
            codes[at] = values[tuple(column[at] for column in columns[len(given) :])]
        return codes

    def model(self, discount: object, horizon: object) -> Model:
        count, width, none = (self.sizes[kind] for kind in _SETS)
        first_t, next_state, t_codes = self.table("T")
        first_o, seen, o_codes = self.table("O")
        row = row_of_entries(first_t).astype(np.int64)
        self.check_size(int(np.diff(first_o)[next_state * width + row % width].sum()))
        first, at = entries_of_rows(first_o, next_state * width + row % width)
        moves = row_of_entries(first)
        first, row, next_state, seen = first[first_t], row[moves], next_state[moves], seen[at]
        pairs, kind = np.unique(
            t_codes[moves] * len(self.numbers) + o_codes[at], return_inverse=True
        )
        factors = (divmod(pair, len(self.numbers)) for pair in pairs.tolist())
        probability = Numbers.of(self.numbers[t] * self.numbers[o] for t, o in factors).take(kind)
        codes = self.reward_codes(first, (row % width, row // width, next_state, seen))
        reward = Numbers.of(-x if self.is_cost else x for x in self.numbers).take(codes)
        mean = reward.weighted(probability).row_sums(first)

        unseen = np.arange(count) * (none + 1) + none
        keys, places = np.unique(
            np.append(unseen, next_state * (none + 1) + seen), return_inverse=True
        )
        hidden, last_seen = np.divmod(keys, none + 1)
        rows = (hidden[:, None] * width + np.arange(width)).ravel()
        self.check_size(int(np.diff(first)[rows].sum()))
        first_branch, outcomes = entries_of_rows(first, rows)
        successor = places[count:].astype(INDEX)[outcomes]
        graph = Graph(offsets(np.full(len(keys), width)), first_branch, successor)
        dynamics = Dynamics(graph, probability.take(outcomes), mean.take(rows))

        labels = [*map(str, self.labels("observations")), "none"]
        while labels[-1] in self.names["observations"]:
            labels[-1] += "_"
        names, observation = tuple(self.names["states"]), Variable("", 0, none, tuple(labels))
        state = Variable("" if names else "state", 0, count - 1, names or None)
        layout = Layout([state, observation._replace(name="observation")])
        states = StateSpace(layout, layout.pack(np.column_stack([hidden, last_seen])))
        listed = (
            dynamics.probability,
            successor,
            reward.take(outcomes),
            np.zeros(len(outcomes), bool),
        )
        law = ListedLaw(states, first_branch, *listed, observed=[Feature(observation, last_seen)])
        start = {at: x for at, x in (self.start or self.uniform(range(count))).items() if x}
        return Model(
            states,
            self.labels("actions"),
            (rows % width).astype(INDEX),
            dynamics,
            starting_in(places[list(start)], Numbers.of(self.numbers[x] for x in start.values())),
            read_objective(
                self.discount if discount is None else discount, horizon, minimize=self.is_cost
            ),
            joint_law=law,
            warnings=list(self.notices()),
        )

    def notices(self) -> Iterator[Diagnostic]:
        if rows := self._rescaled:
            which = f"{len(rows):,} rows miss" if len(rows) > 1 else "1 row misses"
            message = f"{which} 1 by under 1e-5, and will be rescaled; the first is on line"
            yield Diagnostic(f"{message} {self.span(min(rows)).line:,}", severity="note")
