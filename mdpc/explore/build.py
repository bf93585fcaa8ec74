"""Explores a Program into a Model, with its action names, final rewards and named policies."""

from contextlib import suppress
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from mdpc.base.diagnostics import Diagnostic, Span, listing
from mdpc.base.numbers.derived import Number
from mdpc.explore.blocks import basic_blocks
from mdpc.explore.emitters import Emitter, with_search
from mdpc.explore.faults import NeedsPython, Witnesses
from mdpc.explore.interpreter import Expander, PythonMachine, PythonSearch
from mdpc.explore.search import Code, Coded, Explored, Search, most_repeats, number_actions
from mdpc.lang.ir.distributions import Distribution
from mdpc.lang.ir.expressions import FALSE
from mdpc.lang.ir.statements import Act, Body, Program
from mdpc.lang.nesting import deep_recursion
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import entries_of_rows, offsets, row_of_entries
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.model.objectives import Discounted, FiniteHorizon
from mdpc.model.states import StateSpace
from mdpc.native.kernels import Array

if TYPE_CHECKING:
    from mdpc.explore.joint_law import ProgramLaw

# What a policy gives in a state: an action or a distribution over them, and the line that says so.
_Pick: TypeAlias = tuple[object, Span] | None
_SHORT_MENU = 2000


def build_model(
    program: Program, emitter: Emitter | None = None, also: Array | None = None
) -> Model:
    """The model of the reachable states. Raises SpecError if the program fails in any of them.

    `emitter` forces Python, native code or shared rows. `also` holds more packed states to explore
    from, shape (count, words).
    """
    code = Code.of(program)
    builder = partial(_Builder, program, code, emitter, also)
    may_share = also is None and (emitter == "shared" or _is_solved_shared(program))
    may_share &= program.overlap == "refuse" and not program.state_spans
    return with_search(program, code, emitter, False, builder, may_share).model


def _is_solved_shared(program: Program) -> bool:
    """Any other solver would list every branch after all."""
    objective = program.objective
    is_plain = objective.temperature == 0 and not program.requirements
    return is_plain and type(objective) in (Discounted, FiniteHorizon)


class _Builder:
    """Runs a search and assembles `model`. It stays behind to build named policies on demand."""

    def __init__(
        self,
        program: Program,
        code: Code,
        emitter: Emitter | None,
        also: Array | None,
        search: Search,
    ) -> None:
        self._emitter = emitter
        self._program, self._code = program, code
        self._search: Search | None = search
        self._policies: dict[str, Policy] = {}
        self._reachable_count = reachable_count = search.run()
        holds_all_named = len(program.layout.variables) == 1 and bool(program.state_spans)
        if holds_all_named and -1 not in search.faulty:
            search.run(program.layout.pack([[n] for n in range(len(program.state_spans))]))
        if also is not None and -1 not in search.faulty:
            search.run(also)
        self._explored = explored = search.result()
        self._witnesses = witnesses = Witnesses(program, explored, reachable_count)
        replay = Expander(program, code)
        witnesses.raise_faults(
            search.faulty,
            lambda at: replay.start() if at < 0 else replay.choices(witnesses.state(at)),
            lambda: replay.action,
        )
        self.model = self._assemble(explored, search.has_dormant)
        if holds_all_named and not search.has_dormant:
            unreached = range(reachable_count, len(explored.words))
            self.model = self.model.with_warnings(*map(self._unreachable, unreached))

    def _assemble(self, explored: Explored, has_dormant: bool) -> Model:
        program, numbered_words, dormant_actions = self._program, None, []
        if has_dormant:
            # Indices must not depend on parameter values, so number all that any value reaches.
            widest = with_search(program, self._code, self._emitter, True, _explore)
            numbered_words = np.unique(np.concatenate([explored.words, widest.words]), axis=0)
            most, _ = most_repeats(widest.dynamics.graph.first_choice, widest.actions)
            dormant_actions = list(compress(widest.actions.values, most))
        first_choice, name = explored.dynamics.graph.first_choice, program.action_name
        numbers, actions = explored.actions.codes, [(x, 0) for x in explored.actions.values]
        if not explored.dynamics.shared:  # whose search has numbered them
            numbers, actions = number_actions(first_choice, explored.actions, dormant_actions)
        terms = [term for term, _ in actions]
        # Share the action numbers with the model, so that it does not keep two such arrays.
        self._explored = explored._replace(actions=Coded(numbers, terms))
        self._witnesses = Witnesses(program, self._explored, self._reachable_count)
        states, final = StateSpace(program.layout, explored.words, numbered_words), None
        has_step = program.layout.has_step
        if program.final_reward is not None:
            menu = (Act(program.final_reward, (), program.start_span),)
            codes, values = self._in_each_state(menu, is_final=True)
            final = Numbers.of(0 if x is None else x for x in values).take(codes)
        model = Model(
            states,
            [f"{name(x)}#{earlier + 1}" if earlier else name(x) for x, earlier in actions],
            numbers,
            explored.dynamics,
            explored.start.under(Policy.uniform(explored.start.graph)),
            program.objective,
            final_reward=None if has_step else final,
            last_values=final if has_step else None,
            joint_law=partial(_joint_law, program, states, explored.dynamics, self._witnesses),
            policies={name: partial(self._policy, name) for name in program.policies},
            origin=program.origin,
            action_terms=terms,
            requirements=program.requirements,
        )
        if program.measures:
            from mdpc.explore.measures import explore_measures

            measures = explore_measures(program, explored.words, self._witnesses, self._emitter)
            model = model.replace(measures=measures)
        if program.final_reward and program.final_span and not (has_dormant or has_step):
            from mdpc.explore.final_reward import unpaid_final_reward

            unpaid = unpaid_final_reward(
                model, program.final_reward, program.final_span, Coded(codes, values)
            )
            return model.with_warnings(*unpaid)
        return model

    def _policy(self, name: str) -> Policy:
        if name not in self._policies:
            picks = self._in_each_state(self._program.policies[name].menu)
            self._policies[name] = build_policy(
                name, picks, self._program, self.model, self._witnesses
            )
        return self._policies[name]

    def __getstate__(self) -> dict[str, object]:
        """A model's named policies refer to their builder, which pickles without compiled code."""
        return vars(self) | {"_search": None, "_code": None}

    @deep_recursion()
    def _in_each_state(self, menu: Body, is_final: bool = False) -> Coded:
        """The first action that a menu offers in each state; None in terminal ones."""
        terminal = FALSE if is_final and self._program.layout.has_step else self._program.terminal
        blocks, words = basic_blocks(menu, terminal), self._explored.words
        machine, witnesses = PythonMachine(blocks), self._witnesses

        def offers(search: Search) -> Coded:
            values, faulty = search.first_offers(blocks, words)
            witnesses.raise_faults(
                faulty, lambda at: machine.menu(witnesses.state(at)), is_final=is_final
            )
            return values

        # LLVM's time grows faster than the code, so a long menu over few states is interpreted.
        if self._search is not None and len(blocks) <= max(_SHORT_MENU, len(words) // 4):
            with suppress(NeedsPython):
                return offers(self._search)
        return offers(PythonSearch(Expander(self._program, self._code)))

    def _unreachable(self, position: int) -> Diagnostic:
        span = self._program.state_spans[self._witnesses.state(position)[0]]
        message = f"the state `{span.text}` cannot be reached from the start"
        return Diagnostic(message, span, severity="warning")


def _joint_law(
    program: Program, states: StateSpace, dynamics: Dynamics, witnesses: Witnesses
) -> "ProgramLaw":
    from mdpc.explore.joint_law import ProgramLaw

    return ProgramLaw(program, states, dynamics, witnesses.notes)


def _explore(search: Search) -> Explored:
    search.run()
    return search.result()


def build_policy(
    name: str, picks: Coded, program: Program, model: Model, witnesses: Witnesses
) -> Policy:
    """A named policy, from its `_Pick` in each state."""
    graph, numbers = model.graph, {action: n for n, action in enumerate(model.actions)}
    mixes = [_weighted_actions(pick) for pick in picks.values]
    flat = [pair for mix in mixes for pair in mix]
    first, entries = entries_of_rows(offsets([len(mix) for mix in mixes]), picks.codes)
    actions = np.array([numbers.get(program.action_name(a), -1) for a, _ in flat], np.int64)
    states = row_of_entries(first)
    choices = model.find_choices(states, actions[entries])

    def error(position: int, message: str, span: Span) -> tuple[int, Diagnostic]:
        available = f"the actions there are: {listing(model.available(position))}"
        return position, Diagnostic(message, span, (*witnesses.notes(position), available))

    errors: dict[object, tuple[int, Diagnostic]] = {}
    has_no_line = np.array([pick is None for pick in picks.values])[picks.codes]
    for position in np.flatnonzero(has_no_line & (np.diff(graph.first_choice) > 1))[:1].tolist():
        message = f"the policy `{name}` has no line for a state with several actions"
        errors[None] = error(position, message, program.policies[name].span)
    wrong = np.flatnonzero(choices < 0)
    for at in np.sort(wrong[np.unique(entries[wrong], return_index=True)[1]]).tolist():
        span = picks.values[picks.codes[states[at]]][1]
        if span.start not in errors:
            action = program.action_name(flat[entries[at]][0])
            message = f"the policy `{name}` picks `{action}` where it is not available"
            errors[span.start] = error(int(states[at]), message, span)
    if errors:
        raise witnesses.error(list(errors.values()))
    weights = Numbers.of(weight for _, weight in flat).take(entries)
    return Policy(first, choices, weights).replaced_in(np.diff(first) == 0, Policy.uniform(graph))


def _weighted_actions(pick: _Pick) -> tuple[tuple[object, Number], ...]:
    if pick is None or pick[0] is None:
        return ()
    if not isinstance(pick[0], Distribution):
        return ((pick[0], 1),)
    weights: dict[object, Number] = {}
    for action, weight in pick[0].outcomes:
        weights[action] = weights[action] + weight if action in weights else weight
    return tuple(weights.items())
