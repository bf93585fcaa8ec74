"""Blocks as one native function, `run(state, frame, k, out, floats, arrival)`.

A frame is a row of words: the place to go on from, a second word, and the locals still needed.

- From place 0 it runs the menu. It writes up to `k` frames to `out`, each with its action's code
  as the second word, and returns how many there are, or TERMINAL. Any more overwrite the last.
- Otherwise it runs a path on, with outcome `k` if the frame was paused at a draw. At the next draw
  it writes a frame, with the distribution as the second word, and returns the number of outcomes.
  On arriving it writes the packed state to `arrival`, or a row of -1 if the episode ends, and
  returns 0. Either way `floats` gets the outcome's probability, the reward, and its error in units
  of EPSILON; and at a draw, the common denominator of its probabilities.

A menu that `is_hoisted` pays rewards too. It leaves 0 as an offer's second word, and writes three
words for each to `floats`: the action's code, the reward and its error.

It returns FAULT wherever Python would raise, or an integer would not fit.
"""

from functools import partial
from typing import NamedTuple

from mdpc.base import limits
from mdpc.explore.blocks import Block, Branch, Fork, Offer, Step, Stop, kept_over
from mdpc.explore.llvm.builder import FLOAT, Integer, LlvmBuilder, compile_run, real
from mdpc.explore.llvm.expressions import ExpressionEmitter
from mdpc.explore.llvm.floats import FloatEmitter
from mdpc.explore.llvm.kernels import CHANCE, DENOMINATOR, ERROR, REWARD, TERMINAL
from mdpc.explore.llvm.memos import Handles, Memos
from mdpc.explore.llvm.ratios import Cleared, cleared_distribution
from mdpc.lang.ir.expressions import FALSE, Const, Local, locals_read
from mdpc.lang.ir.statements import Arrive, Assign, Change, Draw, Reward
from mdpc.model.states import Layout


class NativeMachine:
    """The compiled `run`. Unoptimised code is ready several times sooner. `width` is the length of
    a frame, and `degree` is the highest of the rewards (see `FloatTerm`)."""

    def __init__(
        self,
        blocks: list[Block],
        layout: Layout,
        memos: Memos,
        is_optimised: bool = True,
        *,
        is_hoisted: bool = False,
    ) -> None:
        self.actions = Handles()
        emitter = _Emitter(blocks, layout, memos, self.actions, is_hoisted)
        self.width, self.degree, self.text = emitter.width, emitter.degree, emitter.b.text
        self.run = compile_run(self.text, is_optimised)


class _Entry(NamedTuple):
    """A place to resume: the locals in its frame, the one that is drawn, and the distribution if
    integer arithmetic can compute it. The frame then has 0 in place of a table's address."""

    kept: list[Local]
    drawn: Local | None = None
    law: Cleared | None = None


class _Emitter:
    def __init__(
        self, blocks: list[Block], layout: Layout, memos: Memos, actions: Handles, is_hoisted: bool
    ) -> None:
        self.is_hoisted = is_hoisted
        self.b = b = LlvmBuilder(memos)
        self.layout, self.memos, self.actions = layout, memos, actions
        self.values = ExpressionEmitter(b, layout, memos)
        self.rewards, self.degree = FloatEmitter(b, self.values, memos, is_reward=True), 0.0
        self.values.is_menu = is_hoisted
        self.offered, self.result = b.variable(0), b.variable(0)
        self.floats = {CHANCE: real(1), REWARD: real(0), ERROR: real(0)}
        self.floats = {at: b.variable(initial) for at, initial in self.floats.items()}
        self.next = [b.variable(0) for _ in range(layout.word_count)]
        self.labels, self.arrival, self.pause = [b.label() for _ in blocks], b.label(), b.label()

        self.entries: dict[int, _Entry] = {}
        for block in blocks:
            for step in block.steps:
                if isinstance(step, Offer):
                    self.entries[step.target] = _Entry(sorted(blocks[step.target].live))
            if isinstance(fork := block.exit, Fork):
                kept, law = kept_over(fork, blocks), cleared_distribution(fork.draw.distribution)
                read = locals_read(fork.draw.distribution) if law else set()
                kept += sorted(local for local in read - set(kept) if local.number < 0)
                self.entries[fork.target] = _Entry(kept, fork.draw.local, law)
        self.numbers = {target: number for number, target in enumerate(self.entries, 1)}
        self.width = 2 + max((len(entry.kept) for entry in self.entries.values()), default=0)

        self.dispatch()
        for number, block in enumerate(blocks):
            b.begin(self.labels[number])
            if number and isinstance(block.exit, Branch) and max(block.exit.targets) >= number:
                b.poll_interrupt()  # only the test of a loop leads to a later block
                self.stop_if_endless()
            for step in block.steps:
                self.step(step)
            self.leave(block)
        self.finish()

    def dispatch(self) -> None:
        b, labels = self.b, [self.b.label() for _ in self.entries]
        for place, word in zip(self.next, self.values.state, strict=True):
            b.write(place, word)
        b.poll_interrupt()
        b.branch_on(b.read(b.frame), [self.labels[0], *labels])
        for label, (target, (kept, drawn, law)) in zip(labels, self.entries.items(), strict=True):
            b.begin(label)
            for at, local in enumerate(kept, 2):
                b.write(self.values.place(local), b.read(b.frame, at))
            if drawn is not None:
                if law is not None:
                    b.fork(b.read(b.frame, 1), listed := b.label(), computed := b.label())
                    b.begin(computed)
                    self.pick_outcome(law, drawn)
                    b.jump(self.labels[target])
                    b.begin(listed)
                outcome = b.offset(b.read(b.frame, 1), b.operate("add", b.k, b.k))
                b.write(self.values.place(drawn), b.read(outcome, 2))
                b.write(self.floats[CHANCE], b.read(outcome, 3, FLOAT))
            b.jump(self.labels[target])

    def pick_outcome(self, law: Cleared, drawn: Local) -> None:
        """Emit the choice of outcome `k`, counting only those with positive probability."""
        b = self.b
        number: Integer = 0
        share: Integer = 0
        earlier: Integer = 0
        for at, top in enumerate(map(self.values.word, law.tops)):
            is_due = b.compare("eq", earlier, b.k)
            number, share = b.select(is_due, at, number), b.select(is_due, top, share)
            earlier = b.operate("add", earlier, b.bit(top))
        parts = [b.convert("sitofp", x, FLOAT) for x in (share, self.values.word(law.bottom))]
        b.write(self.floats[CHANCE], b.operate("fdiv", *parts))
        b.write(self.values.place(drawn), number)

    def fork(self, draw: Draw, target: int) -> None:
        b, law = self.b, self.entries[target].law

        def computed(law: Cleared) -> None:
            count: Integer = 0
            left = bottom = self.values.word(law.bottom)
            b.require(b.compare("sgt", bottom, 0))
            for top in map(self.values.word, law.tops):
                b.require_between(top, 0, left)
                left, count = b.operate("sub", left, top), b.operate("add", count, b.bit(top))
            b.require(b.compare("eq", left, 0))
            pause(0, count, b.convert("sitofp", bottom, FLOAT))

        def listed() -> None:
            table = self.values.encoded(draw.distribution, self.memos.outcomes(draw.local.whole))
            pause(table, b.read(table), b.read(table, 1))

        def pause(table: Integer, count: Integer, denominator: Integer) -> None:
            self.save_whole(b.out, target, table)
            b.write(self.result, count)
            b.write(b.floats, denominator, DENOMINATOR)

        if law is None:
            listed()
        else:
            b.attempt(partial(computed, law), listed)
        b.jump(self.pause)

    def step(self, step: Step) -> None:
        b = self.b
        match step:
            case Assign(local, value):
                self.values.assign(local, value)
            case Change():
                self.change(step)
            case Reward(amount):
                term, reward, error = (
                    self.rewards.of(amount),
                    self.floats[REWARD],
                    self.floats[ERROR],
                )
                self.degree = max(self.degree, term.degree)
                b.write(reward, total := b.operate("fadd", b.read(reward, 0, FLOAT), term.value))
                own = b.operate("fmul", term.size, real(term.roundings))
                added = b.operate("fadd", own, b.absolute(total))
                b.write(error, b.operate("fadd", b.read(error, 0, FLOAT), added))
            case Offer(action, target):
                code, count = self.values.encoded(action, self.actions), b.read(self.offered)
                b.write(self.offered, b.operate("add", count, 1))
                row = b.select(b.compare("slt", count, b.k), count, b.operate("sub", b.k, 1))
                frame = b.offset(b.out, b.operate("mul", row, self.width))
                if self.is_hoisted:
                    self.save_whole(frame, target, 0)
                    self.save_extras(b.offset(b.floats, b.operate("mul", row, 3)), code)
                else:
                    self.save(frame, target, code)

    def save_extras(self, row: str, code: Integer) -> None:
        self.b.write(row, code)
        for at in REWARD, ERROR:
            self.b.write(row, self.b.read(self.floats[at], 0, FLOAT), at)
            self.b.write(self.floats[at], real(0))

    def stop_if_endless(self) -> None:
        """Synchronised modules can offer 2^60 choices. The caller refuses a count this large."""
        b, most = self.b, max(limits.CHOICES_PER_STATE, limits.STATES)
        count = b.read(self.offered)
        is_fine = b.logic("or", b.compare("sle", count, most), b.compare("sle", count, b.k))
        b.fork(is_fine, going_on := b.label(), stopping := b.label(), is_likely=True)
        b.begin(stopping)
        b.finish(count)
        b.begin(going_on)

    def leave(self, block: Block) -> None:
        b = self.b
        match block.exit:
            case Branch(selector, targets, None):
                self.values.branch(selector, [self.labels[target] for target in targets])
            case Branch(selector, targets, keys):
                b.branch_on(self.values.word(selector), [self.labels[t] for t in targets], keys)
            case Fork(draw, target):
                self.fork(draw, target)
            case Arrive() as arrival:
                self.change(arrival)
                if arrival.ends is not FALSE:
                    ends = b.operate("sub", 0, self.values.word(arrival.ends))
                    for place in self.next:
                        b.write(place, b.operate("or", b.read(place), ends))
                b.jump(self.arrival)
            case Stop(is_terminal):
                b.finish(TERMINAL if is_terminal else b.read(self.offered))

    def save(self, row: str, target: int, second: Integer) -> int:
        """Write a frame, and return its length."""
        kept = [self.b.read(self.values.place(local)) for local in self.entries[target].kept]
        words: list[Integer] = [self.numbers[target], second, *kept]
        for at, word in enumerate(words):
            self.b.write(row, word, at)
        return len(words)

    def save_whole(self, row: str, target: int, second: Integer) -> None:
        """For a frame that is compared with others, to merge them."""
        for at in range(self.save(row, target, second), self.width):
            self.b.write(row, 0, at)

    def change(self, change: Change | Arrive) -> None:
        b = self.b
        cleared, fixed = [0] * len(self.next), [0] * len(self.next)
        computed: list[list[Integer]] = [[] for _ in self.next]
        for number, value in dict(change.changes).items():
            (_, low, *_), word, shift, mask = self.layout.slots[number]
            cleared[word] |= mask << shift
            if isinstance(value, Const):
                fixed[word] |= (value.value - low) << shift
            else:
                above = self.values.word(value)
                above = b.operate("sub", above, low) if low else above
                computed[word].append(b.operate("shl", above, shift))
        for place, mask, bits, parts in zip(self.next, cleared, fixed, computed, strict=True):
            if mask:
                result = b.operate("and", b.read(place), ~mask)
                for part in filter(None, [bits, *parts]):
                    result = b.operate("or", result, part)
                b.write(place, result)

    def finish(self) -> None:
        b = self.b
        b.begin(self.arrival)
        for at, place in enumerate(self.next):
            b.write(b.arrival, b.read(place), at)
        b.jump(self.pause)
        b.begin(self.pause)
        for at, place in self.floats.items():
            b.write(b.floats, b.read(place, 0, FLOAT), at)
        b.finish(b.read(self.result))
