"""What simulation needs beyond mean rewards: each choice's outcomes, and each state's observation.

Both are computed on demand. Outcomes come from one step of the ordinary search, on a program that
`reward_tracking` has rewritten.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mdpc.base import progress
from mdpc.base.diagnostics import Fault, LimitError, SpecError
from mdpc.base.numbers.numerals import to_float
from mdpc.base.numbers.parametric import current_value
from mdpc.explore.blocks import Block, Branch, Fork, Step, basic_blocks
from mdpc.explore.emitters import Emitter, with_search
from mdpc.explore.faults import NeedsPython
from mdpc.explore.interpreter import Expander, PythonMachine, PythonSearch
from mdpc.explore.reward_tracking import RewardTracker
from mdpc.explore.search import Code, Coded, Explored, Search
from mdpc.lang.ir.expressions import Apply, Expr, Local
from mdpc.lang.ir.operations import Table
from mdpc.lang.ir.statements import Accumulate, Act, Program, Reward
from mdpc.model.dynamics import Dynamics
from mdpc.model.graph import INDEX, entries_of_rows, reduce_rows
from mdpc.model.numbers import Numbers, objects
from mdpc.model.outcomes import (
    Draws,
    ExactOutcomes,
    Feature,
    Law,
    ListedLaw,
    Outcome,
    Outcomes,
    in_batches,
    spreads,
    with_noise,
)
from mdpc.model.states import StateSpace, Variable, sort_keys
from mdpc.native.kernels import Array, native_available

if TYPE_CHECKING:
    from mdpc.explore.llvm.sampling import NativeSampler

# A table may have this many outcomes, or this many for each branch of the model.
_SMALL_TABLE, _OUTCOMES_PER_BRANCH = 2_000_000, 4
_SAMPLED_CHOICES, _MOST_SAMPLED_REWARDS = 16, 50_000

_MOST_STATES_IN_PYTHON = 50_000
_LARGEST_INTEGER = 2**53


class ProgramLaw(Law):
    """The joint law of an explored program. `notes` locates a state for an error in `observe`."""

    def __init__(
        self,
        program: Program,
        states: StateSpace,
        dynamics: Dynamics,
        notes: Callable[[int], list[str]],
    ) -> None:
        self._program, self._code, self._notes = program, Code.of(program), notes
        self._states, self._dynamics, self._graph = states, dynamics, dynamics.graph
        self.choice_count = dynamics.graph.choice_count

    def __reduce__(self) -> tuple[object, ...]:
        return ProgramLaw, (self._program, self._states, self._dynamics, self._notes)

    @cached_property
    def left(self) -> Array:
        graph, words = self._graph, self._states.words
        if not graph.has_end():
            return words[:0]
        ends = reduce_rows(np.logical_or, graph.successor == len(words), graph.first_branch, False)
        tracker = RewardTracker(self._program, rewards=False, noise=False)
        sources = np.unique(self._owners(np.flatnonzero(ends)))
        arrivals = tracker.read(self._explore(tracker, sources).words[len(sources) :]).words
        new = np.flatnonzero(~np.isin(sort_keys(arrivals), sort_keys(words)))
        return np.asarray(arrivals[new[np.unique(sort_keys(arrivals[new]), return_index=True)[1]]])

    @cached_property
    def observed(self) -> Sequence[Feature]:
        if not self._program.observation:
            return ()
        return observe(
            self._program,
            self._code,
            np.concatenate([self._states.words, self.left]),
            lambda at: self._notes(at) if at < len(self._states) else [],
        )

    @property
    def _is_in_dynamics(self) -> bool:
        """Whether the mean rewards and the branches are all that there is to know."""
        is_random = self._program.overlap == "mix" or _has_random_reward(self._code.step)
        return self.choice_count == 0 or not (self._graph.has_end() or is_random)

    @cached_property
    def table(self) -> Outcomes | None:
        if self._dynamics.shared and self._dynamics.shared.is_vast:
            return None
        if self._is_in_dynamics:
            return ListedLaw.from_dynamics(self._states, self._dynamics).table
        room, parts = self._room, list[Outcomes]()
        with suppress(LimitError):
            if not self._fits(self._listed(self._sample, _MOST_SAMPLED_REWARDS)):
                return None
            for choices, rows in in_batches(np.arange(self.choice_count), self._listed):
                progress.report("listing outcomes", choices[0] / self.choice_count)
                parts.append(rows)
                if (room := room - len(rows.successor)) < 0:
                    return None
            return Outcomes.joined(parts)
        return None

    def exact_table(self) -> ExactOutcomes:
        if self._is_in_dynamics:
            return ListedLaw.from_dynamics(self._states, self._dynamics).exact_table()
        tracker = RewardTracker(self._program)
        first, probability, successor, totals, ended = self._step(
            tracker, np.arange(self.choice_count)
        )
        rewards, noises, _ = zip(*tracker.totals, strict=True)
        reward = objects(rewards)[totals]
        return ExactOutcomes(first, probability.exact, successor, reward, ended, noises, totals)

    def of(self, choice: int) -> list[Outcome]:
        tracker, expander = self._exact_expander
        position = int(self._owners(np.array([choice]))[0])
        source = (*self._states.values([position])[0], 0)
        successors = expander.choice(source, choice - self._graph.choices(position)[0]).successors
        arrivals = [state for state in successors if state is not None]
        words, totals, ended = tracker.read(tracker.program.layout.pack(arrivals))
        paid = [tracker.totals[at] for at in totals]
        return [
            Outcome(current_value(chance), successor, reward, ends, noise)
            for chance, successor, (reward, noise, _), ends in zip(
                successors.values(), self._number(words).tolist(), paid, ended.tolist(), strict=True
            )
        ]

    def rows(self, choices: Array) -> Outcomes:
        return self._listed(choices) if self.table is None else self.table.rows(choices)

    @cached_property
    def has_random_measures(self) -> bool:
        steps = _steps_after_a_draw(basic_blocks(self._program.menu, with_measures=True))
        return any(isinstance(step, Accumulate) for step in steps)

    def measured_table(self) -> tuple[Outcomes, Array] | None:
        if not self.has_random_measures or not self.choice_count:
            return None
        with suppress(LimitError):
            tracker = RewardTracker(self._program, measures=True, most=_MOST_SAMPLED_REWARDS)
            if self._fits(self._tracked(tracker, self._sample)[0]):
                tracker = RewardTracker(self._program, measures=True)
                table, totals = self._tracked(tracker, np.arange(self.choice_count))
                amounts = [list(map(to_float, total.measures)) for total in tracker.totals]
                return table, np.array(amounts)[totals]
        return None

    @property
    def _room(self) -> int:
        """The most outcomes that a table may have."""
        return max(_SMALL_TABLE, _OUTCOMES_PER_BRANCH * len(self._graph.successor))

    @property
    def _sample(self) -> Array:
        return np.linspace(0, self.choice_count - 1, _SAMPLED_CHOICES).astype(np.int64)

    def _fits(self, sample: Outcomes) -> bool:
        return bool(np.diff(sample.first).mean() * self.choice_count <= self._room)

    def walk(self, choices: Array, generator: "np.random.Generator") -> Draws:
        if self._program.overlap == "mix" or not native_available():
            return super().walk(choices, generator)
        tracker, sampler = self._sampler
        owners = self._owners(choices)
        sources = tracker.untagged(self._states.words[owners])
        try:
            arrivals, reward = sampler(
                sources, choices - self._graph.first_choice[owners], generator
            )
        except NeedsPython:
            return super().walk(choices, generator)
        words, totals, ended = tracker.read(arrivals)
        if totals.any():
            used, codes = np.unique(totals, return_inverse=True)
            spread = spreads([tracker.totals[at].noise for at in used], codes)
            reward = with_noise(reward, spread, generator)
        return Draws(self._number(words), reward, ended)

    def _listed(self, choices: Array, most_rewards: int | None = None) -> Outcomes:
        """The outcomes of these choices, in floats."""
        return self._tracked(RewardTracker(self._program, most=most_rewards), choices)[0]

    def _tracked(self, tracker: RewardTracker, choices: Array) -> tuple[Outcomes, Array]:
        """The outcomes of these choices, and each one's place in the tracker's `totals`."""
        first, probability, successor, totals, ended = self._step(tracker, choices)
        rewards, noises, _ = zip(*tracker.totals, strict=True)
        reward = np.array([to_float(reward) for reward in rewards])[totals]
        chances = probability.rounded.values
        return Outcomes(first, chances, successor, reward, ended, spreads(noises, totals)), totals

    def _step(
        self, tracker: RewardTracker, choices: Array
    ) -> tuple[Array, Numbers, Array, Array, Array]:
        """The first outcome of each choice, and each outcome's probability, successor, place in
        the tracker's `totals` and ending."""
        owners = self._owners(choices)
        sources, rank = np.unique(owners, return_inverse=True)
        explored = self._explore(tracker, sources)
        graph, probability, _ = explored.dynamics
        words, totals, ended = tracker.read(explored.words[len(sources) :])
        rows = graph.first_choice[rank] + (choices - self._graph.first_choice[owners])
        first, branches = entries_of_rows(graph.first_branch, rows)
        at = graph.successor[branches] - INDEX(len(sources))
        return first, probability.take(branches), self._number(words)[at], totals[at], ended[at]

    def _explore(self, tracker: RewardTracker, sources: Array) -> Explored:
        """One step from each of these states, which come first in the result."""

        def step(search: Search) -> Explored:
            search.run(tracker.untagged(self._states.words[sources]))
            if search.faulty and isinstance(search, PythonSearch):
                raise LimitError("a step has too many outcomes to list", limit="OPEN_PATHS")
            if search.faulty:
                raise NeedsPython
            return search.result()

        return with_search(tracker.program, tracker.code, None, False, step)

    def _owners(self, choices: Array) -> Array:
        return np.searchsorted(self._graph.first_choice, choices.astype(INDEX), side="right") - 1

    def _number(self, words: Array) -> Array:
        """The successor number of each packed state."""
        keys, order = self._sorted_states
        return np.asarray(order[np.searchsorted(keys, sort_keys(words))])

    @cached_property
    def _sorted_states(self) -> tuple[Array, Array]:
        keys = sort_keys(np.concatenate([self._states.words, self.left]))
        order = np.argsort(keys).astype(INDEX)
        return keys[order], order

    @cached_property
    def _exact_expander(self) -> tuple[RewardTracker, Expander]:
        tracker = RewardTracker(self._program)
        return tracker, Expander(tracker.program, tracker.code)

    @cached_property
    def _sampler(self) -> tuple[RewardTracker, "NativeSampler"]:
        from mdpc.explore.llvm.sampling import NativeSampler

        tracker = RewardTracker(self._program, rewards=False)
        most_choices = int(np.diff(self._graph.first_choice).max())
        return tracker, NativeSampler(tracker.code.step, tracker.program.layout, most_choices)


def _has_random_reward(blocks: list[Block]) -> bool:
    """Whether any reward is noisy or comes after a draw."""
    is_noisy = any(isinstance(x, Reward) and x.noise for block in blocks for x in block.steps)
    return is_noisy or any(isinstance(step, Reward) for step in _steps_after_a_draw(blocks))


def _steps_after_a_draw(blocks: list[Block]) -> list[Step]:
    after_draw = {block.exit.target for block in blocks if isinstance(block.exit, Fork)}
    waiting = list(after_draw)
    while waiting:
        if isinstance(leave := blocks[waiting.pop()].exit, Branch):
            waiting += set(leave.targets) - after_draw
            after_draw.update(leave.targets)
    return [step for number in after_draw for step in blocks[number].steps]


def observe(
    program: Program, code: Code, words: Array, notes: Callable[[int], list[str]]
) -> list[Feature]:
    """The value of `observe` in each packed state, as scalars with finite domains. A bare variable
    keeps its declared domain; any other value spans those that occur."""
    layout = program.layout

    def evaluate(search: Search, expression: Expr) -> Coded:
        blocks = basic_blocks((Act(expression, (), program.start_span),))
        values, faulty = search.first_offers(blocks, words)
        for at in faulty[:1]:
            state = layout.unpack(words[at : at + 1])[0]
            try:
                PythonMachine(blocks).menu(state)
            except Fault as fault:
                where = notes(at) or [f"in state {layout.name(state)}, which an `end` leaves"]
                raise SpecError(fault.diagnostic(*where)) from None
            raise NeedsPython
        return values

    def features(search: Search) -> list[Feature]:
        found: list[Feature] = []
        columns = layout.columns(words)
        for expression in _parts(program.observation):
            if isinstance(expression, Local):
                variable = layout.slots[expression.number].variable._replace(length=None)
                found.append(Feature(variable, columns[expression.number]))
            else:
                found += _features(f"observed{len(found)}", *evaluate(search, expression))
        return found

    emitter: Emitter | None = "native" if len(words) > _MOST_STATES_IN_PYTHON else None
    return with_search(program, code, emitter, False, features)


def _parts(expressions: tuple[Expr, ...]) -> list[Expr]:
    """The expressions, with list literals and array variables flattened."""
    parts: list[Expr] = []
    for expression in expressions:
        if isinstance(expression, Apply) and expression.operation == "pack":
            parts += _parts(expression.operands)
        else:
            parts.append(expression)
    return parts


def _features(name: str, codes: Array, values: list[Any]) -> list[Feature]:
    """One feature per scalar component. Non-integers are replaced by their ranks."""
    used, codes = np.unique(codes, return_inverse=True)
    values = [values[code] for code in used]
    if all(isinstance(value, tuple) and len(value) == len(values[0]) for value in values):
        items = enumerate(zip(*values, strict=True))
        return [x for at, item in items for x in _features(f"{name}_{at}", codes, list(item))]
    keys = [_sortable(value) for value in values]
    if all(isinstance(x, float) and x.is_integer() and abs(x) < _LARGEST_INTEGER for x in keys):
        whole = np.array(keys, np.int64)
        return [Feature(Variable(name, int(whole.min()), int(whole.max())), whole[codes])]
    ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    levels = [key if isinstance(key, float) else rank for key, rank in ranks.items()]
    variable = Variable(name, 0, len(ranks) - 1, tuple(map(str, ranks)))
    return [
        Feature(variable, np.array([ranks[key] for key in keys])[codes], np.array(levels, float))
    ]


def _sortable(value: object) -> Any:
    if isinstance(value, str):
        return value
    if isinstance(value, range):
        return (value.start, value.stop) if value else ()
    if isinstance(value, tuple):
        return tuple(map(_sortable, value))
    if isinstance(value, frozenset | Table):
        return tuple(sorted(map(_sortable, value.items() if isinstance(value, Table) else value)))
    # Integers too long for a float must stay apart.
    return value if isinstance(value, int) and abs(value) >= _LARGEST_INTEGER else to_float(value)
