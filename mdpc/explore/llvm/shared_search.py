"""Drives `shared_kernel` from Python: grows its arrays, and collects the `SharedRows`."""

from contextlib import closing
from functools import partial

import numpy as np

from mdpc.base import limits, progress
from mdpc.base.diagnostics import Diagnostic, LimitError
from mdpc.explore.blocks import Block, basic_blocks
from mdpc.explore.emitters import with_search
from mdpc.explore.faults import NeedsPython, NotShared
from mdpc.explore.interpreter import Expander
from mdpc.explore.llvm import arrays
from mdpc.explore.llvm import shared_kernel as native
from mdpc.explore.llvm.kernels import DONE, FAULT, FLOAT_COUNT
from mdpc.explore.llvm.memos import Memos
from mdpc.explore.llvm.search import NativeSearch, interruptible
from mdpc.explore.llvm.shared_kernel import Batch, Choices, Lists, Nodes, Scratch
from mdpc.explore.llvm.shared_stages import arrange
from mdpc.explore.llvm.tiered_compilation import TieredMachine
from mdpc.explore.search import Code, Coded, Explored, Search, check_size
from mdpc.lang.ir.expressions import TRUE
from mdpc.lang.ir.hoisting import hoist
from mdpc.lang.ir.inlining import inline_numbers
from mdpc.lang.ir.statements import Program
from mdpc.lang.nesting import deep_recursion
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX
from mdpc.model.shared_rows import Expansion, SharedRows
from mdpc.native.interning import InternTable
from mdpc.native.kernels import Array
from mdpc.native.threads import run_parallel

_FIRST_CAPACITY, _FIRST_CHOICES = 4096, 1 << 20
_BYTES_PER_CHOICE, _BYTES_PER_BRANCH = 15, 12
_SAMPLE = 16
# A batch must outlast the waking of a thread, and should stay in the processor's cache.
_BATCH_WORDS = 1 << 20
# The choices of so many states may share nothing, since the first to come to a row never does.
_FIRST_STATES, _FEWEST_NODES = 5_000, 50_000


class SharedSearch:
    """The `Search` that finds `SharedRows`. It raises NotShared, for a plain search to take over,
    if the program fails anywhere or little is shared."""

    has_dormant = False

    def __init__(self, program: Program, code: Code) -> None:
        self._program, self._layout, self._memos = program, program.layout, Memos(False, True)
        self._from_start = NativeSearch(program, Code(code.start, basic_blocks((), TRUE)))
        menu = hoist(inline_numbers(program.menu), len(self._layout.slots))
        blocks = basic_blocks(menu, program.terminal)
        self._machine = TieredMachine(blocks, self._layout, self._memos, is_hoisted=True)
        self._states = arrays.empty_states(self._layout.word_count)
        self._rows, self._draws = (_empty_nodes(self._machine.width) for _ in range(2))
        self._lists = Lists(*(InternTable.with_room(256, _FIRST_CAPACITY) for _ in range(2)))
        columns = (np.zeros(_FIRST_CHOICES, kind) for kind in (np.uint16, INDEX, float, np.uint8))
        offered_in = np.zeros(_FIRST_CAPACITY, np.int64)
        self._choices = Choices._make([np.zeros(1, INDEX), *columns, offered_in])
        self._scratch = _empty_scratch(self._machine.width, self._layout.word_count)
        self._counts = np.zeros(native.COUNT_COUNT, np.int64)
        self.faulty: list[int] = []

    @property
    def _choice_count(self) -> int:
        return int(self._choices.first[self._counts[native.LISTED]])

    def run(self, also: Array | None = None) -> int:
        assert also is None
        count = self._from_start.run()
        if self._from_start.faulty or self._from_start.has_dormant:
            raise NotShared
        words, self._start, *_ = self._from_start.result()
        self._make_room(0, count)
        arrays.add(self._states, words)
        with closing(self._machine):
            self._expand()
        return int(self._states.size[0])

    def _expand(self) -> None:
        earlier, batch = (_empty_batch(0, self._machine.width) for _ in range(2))
        while (status := self._advance(earlier, batch)) != DONE:
            self._finish(earlier)
            if status == native.FULL:
                self._make_room(*[int(self._counts[native.NEEDED])] * 2)
            if (needed := int(self._counts[native.NEEDED])) > len(earlier.offers):
                earlier = _empty_batch(needed * 9 // 8, self._machine.width)
            earlier, batch = batch, earlier

    def _advance(self, earlier: Batch, batch: Batch) -> int:
        """Fill a batch, while another core records the earlier one if that is worth it."""
        first, (_, recorded, end) = self._choices.first, earlier.span
        if is_alone := bool(first[end] - first[recorded] < len(earlier.offers) // 2):
            self._finish(earlier)
        self._counts[native.ROWS_KNOWN] = self._rows.frames.size[0]
        tables = self._states, self._rows, self._draws, self._lists, self._choices
        given = self._machine.run, *tables, self._scratch, self._counts, batch, is_alone
        calls = [partial(native.expand_shared.compiled, *given)]
        if not is_alone:
            calls.append(self._recording(earlier))
        with interruptible(self._memos), self._machine.running():
            statuses = run_parallel(calls, _BATCH_WORDS)
        self._check(FAULT in statuses)
        return statuses[0]

    def _recording(self, batch: Batch) -> "partial[int]":
        return partial(native.record_batch.compiled, batch, self._rows.frames, self._choices)

    def _finish(self, batch: Batch) -> None:
        """Record what is left of a batch."""
        while batch.span[native.RECORDED] < batch.span[native.END]:
            if (status := self._recording(batch)()) == native.FULL:
                self._make_room(int(self._counts[native.NEEDED]), 0)
            self._check(status == FAULT)

    def _check(self, has_failed: bool) -> None:
        position, choices = int(self._counts[native.LISTED]), self._choice_count
        nodes = int(self._rows.frames.size[0] + self._draws.frames.size[0])
        allowed = choices / 2 + max(_FIRST_STATES * choices / max(position, 1), _FEWEST_NODES)
        is_huge = self._counts[native.NEEDED] > limits.CHOICES_PER_STATE
        if has_failed or is_huge or self._memos.has_dormant or nodes > allowed:
            raise NotShared
        count, terms = int(self._states.size[0]), sum(map(InternTable.word_count, self._lists))
        size = (8 * self._layout.word_count + 20) * count + _BYTES_PER_CHOICE * choices
        check_size(
            count, max(choices, terms), size + 8 * (terms + nodes * (self._machine.width + 6))
        )
        progress.report(f"exploring: {position:,} states")

    def _make_room(self, count: int, state_count: int) -> None:
        """For `count` more choices or outcomes."""
        states, choices, filled = self._states, self._choices, self._choice_count
        if (needed := int(states.size[0]) + state_count) > states.capacity:
            self._states = arrays.with_more_states(states, needed, self._layout)
        self._rows, self._draws = _with_room(self._rows, count), _with_room(self._draws, count)
        self._lists = Lists(*(table.grown(count) for table in self._lists))
        first = arrays.grown(choices.first, self._states.capacity + 1)
        action, *others = (arrays.grown(x, filled + count, filled) for x in choices[1:-1])
        offered_in = choices.offered_in
        if (known := len(self._machine.actions.values)) > len(offered_in):
            offered_in = np.append(offered_in, np.zeros(known, np.int64))
        if len(offered_in) > np.iinfo(action.dtype).max:
            action = action.astype(INDEX)
        self._choices = Choices._make([first, action, *others, offered_in])

    def result(self) -> Explored:
        words, choices = self._states.words, self._choices
        arrays.resize(count := int(self._states.size[0]), words)
        arrays.resize(self._choice_count, *choices[1:-1])
        arrays.resize(count + 1, choices.first)
        own = choices.first, choices.row, choices.reward, choices.error_code
        shared = SharedRows(*own, arrange(self._rows, self._draws, self._lists, count, choices.row))
        expand = partial(_every_row, self._program, words, choices.first, shared.is_vast)
        expansion = Expansion(expand, self._memos.is_rational)
        return Explored(words, self._start, expansion.dynamics(shared), self._actions())

    def _actions(self) -> Coded:
        """Those that are offered somewhere, in sorted order."""
        codes, values = self._choices.action, self._machine.actions.values
        used = sorted(np.flatnonzero(self._choices.offered_in).tolist(), key=values.__getitem__)
        if used != list(range(len(used))):
            numbers = np.zeros(len(values), codes.dtype)
            numbers[used] = np.arange(len(used))
            for first in range(0, len(codes), _FIRST_CHOICES):
                part = codes[first : first + _FIRST_CHOICES]
                part[:] = numbers[part]
        codes = codes.astype(np.min_scalar_type(len(used)), copy=False)
        return Coded(codes, [values[code] for code in used])

    def first_offers(self, menu: list[Block], words: Array) -> tuple[Coded, list[int]]:
        return self._from_start.first_offers(menu, words)


def _empty_scratch(width: int, word_count: int) -> Scratch:
    hashes, frame, arrival = (np.zeros(x, np.int64) for x in (1, (1, width), (1, word_count)))
    floats = np.zeros(FLOAT_COUNT)
    return Scratch(hashes, np.zeros(1, INDEX), frame, arrival, floats, floats.view(np.int64))


def _empty_batch(least: int, width: int) -> Batch:
    count = max(least, 1 + _BATCH_WORDS // (width + 3))
    shapes = native.SPAN_COUNT, (count, width), (count, 3), count
    span, offers, extras, hashes = (np.zeros(shape, np.int64) for shape in shapes)
    return Batch(span, offers, extras, extras.view(float), hashes)


def _empty_nodes(width: int) -> Nodes:
    frames = arrays.empty_states(width)
    links = np.zeros((frames.capacity, native.LINK_COUNT), np.int64)
    return Nodes(frames, links, np.zeros((frames.capacity, 2)))


def _with_room(nodes: Nodes, count: int) -> Nodes:
    frames, size = nodes.frames, int(nodes.frames.size[0])
    if size + count > frames.capacity:
        frames = arrays.with_more_states(frames, size + count, None)
    return Nodes(frames, *(arrays.grown(x, frames.capacity, size) for x in nodes[1:]))


@deep_recursion()
def _every_row(program: Program, words: Array, first_choice: Array, is_vast: bool) -> Dynamics:
    """The same model from a plain search, so that its numbers are the same to the last bit."""
    if is_vast:
        _check_listing(program, words, first_choice)

    def explore(search: Search) -> Dynamics:
        search.run()
        if search.faulty:
            raise NeedsPython
        explored = search.result()
        assert np.array_equal(explored.words, words)
        return explored.dynamics

    return with_search(program, Code.of(program), "native", False, explore)


def _check_listing(program: Program, words: Array, first_choice: Array) -> None:
    """Refuse at once what a search would refuse only after filling the memory. A sample of the
    choices tells how many branches there are."""
    expander, count = Expander(program), int(first_choice[-1])
    choices = np.linspace(0, count - 1, _SAMPLE).astype(INDEX)
    positions = np.searchsorted(first_choice, choices, "right") - 1
    pairs = zip(
        program.layout.unpack(words[positions]), choices - first_choice[positions], strict=True
    )
    branches = count * sum(len(expander.choice(*pair).successors) for pair in pairs) // _SAMPLE
    why = f"this job needs every branch listed, and there are about {branches:,}"
    advice = "solving, checking claims and simulating need no such list"
    if branches > limits.BRANCHES:
        raise LimitError(Diagnostic(why, notes=(advice,)), limit="BRANCHES")
    limits.check_memory(2 * _BYTES_PER_BRANCH * branches, why, advice)
