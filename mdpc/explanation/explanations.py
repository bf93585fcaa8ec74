"""`mdpc.explain`: a model's Bellman equations, and how each number arises."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, LimitError, SpecError, listing
from mdpc.base.files import PathLike
from mdpc.base.numbers.numerals import show
from mdpc.explanation import rules
from mdpc.explanation.bellman import Bellman, Equation, Of, Step
from mdpc.explanation.documents import Block, Document, Matrices, Section
from mdpc.explanation.equations import at_other_values, state_of
from mdpc.explanation.working import Working, linear_system
from mdpc.explore.python.emitter import State
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.render.captions import describe
from mdpc.solvers.request import check_step
from mdpc.solvers.solution import Solution
from mdpc.symbolic.notation import letter_for
from mdpc.symbolic.parametric_model import parameters_of, read_symbolic_policy

_MOST_TERMS, _MOST_STATES_WORKED, _LARGEST_MATRIX, _LARGEST_MATRIX_ASKED = 200, 6, 12, 300
_MOST_TERMS_OF_ONE_STATE = 500


def explain(
    model: Model | PathLike,
    policy: Any = None,
    *,
    state: object = None,
    symbolic: Any = True,
    step: int = 0,
    everything: bool = False,
) -> Document:
    """The equations for V and for Q, the matrix form, and the arithmetic of `state`.

    A large model shows only that state, or its start, unless `everything` is asked for.
    """
    model = as_model(model)
    explanation = _Explanation(model, policy, state, symbolic, step, everything)
    with at_other_values():
        sections = [
            explanation.heading(),
            explanation.equations("V"),
            explanation.equations("Q"),
            *explanation.matrix_form(),
            *explanation.arithmetic(),
        ]
    return Document(sections, explanation.bellman.names)


class _Explanation:
    def __init__(
        self, model: Model, policy: Any, state: object, symbolic: Any, step: int, everything: bool
    ) -> None:
        self._model, self._step, self._everything = model, step, everything
        self.bellman = Bellman(model, read_symbolic_policy(model, policy), symbolic)
        check_step(model, step)
        self._asked = None if state is None else state_of(model, state)
        self._focus = self._asked or model.states.values(self._acting_start())[0]
        branches = len(model.graph.successor)
        if everything and state is None and branches > limits.EQUATION_TERMS:
            raise LimitError(
                f"these equations have over {limits.EQUATION_TERMS:,} terms; ask for one --state",
                limit="EQUATION_TERMS",
            )
        self._is_whole = state is None and (everything or branches <= _MOST_TERMS)

    def _acting_start(self) -> list[int]:
        """The first start state that has a choice to make, or else just the first."""
        starts = self._model.start.graph.successor[:1000].tolist()
        return [max(starts, key=lambda at: min(len(self._model.graph.choices(at)), 2))]

    @cached_property
    def _solution(self) -> Solution | SpecError | LimitError:
        try:
            return self.bellman.solution(self._step)
        except (SpecError, LimitError) as error:
            return error

    def _states(self) -> list[State]:
        return list(self.bellman.tableau.states()) if self._is_whole else [self._focus]

    def heading(self) -> Section:
        model, names = self._model, self.bellman.names
        values = {name: x for name, (x, _) in parameters_of(model).items()}
        now = [
            f"{letter_for(x, names)} = {show(values.get(x, model.objective.discount))}"
            for x in names
        ]
        lines = [describe(model) + f"; at present {', '.join(now)}" * bool(now)]
        if not self._is_whole and self._asked is None:
            name = self.bellman.tableau.name(self._focus)
            lines.append(
                f"This shows the state {name}; --state picks another, and --all shows all."
            )
        return Section("model", "", lines)

    def equations(self, of: Of) -> Section:
        objective, is_optimum = self._model.objective, self.bellman.policy is None
        blocks: list[Block] = [rules.bellman(objective, of, is_optimum)]
        if self._fits(of):
            listed = [x for step in self._steps(of) for x in self._listed(of, step)]
            blocks += [listed] * bool(listed)
        else:
            blocks.append("Even one state's equations are too long to read; --all shows them.")
        if of == "V":
            blocks += rules.caveats(
                objective, is_optimum and objective.is_per_step and bool(self.bellman.gain_losers)
            )
        kind = "optimality" if is_optimum else "expectation"
        return Section(f"{kind}_{of.lower()}", f"Bellman {kind} equations for {of}", blocks)

    def _fits(self, of: Of) -> bool:
        if self._is_whole or self._everything:
            return True
        graph = self._model.graph
        choices = graph.choices(self.bellman.tableau.position(self._focus))
        successors = graph.successor[
            graph.first_branch[choices.start] : graph.first_branch[choices.stop]
        ]
        inside = successors[successors < graph.state_count]
        terms = (
            len(inside)
            if of == "V"
            else (graph.first_choice[inside + 1] - graph.first_choice[inside]).sum()
        )
        return bool(terms <= _MOST_TERMS_OF_ONE_STATE)

    def _steps(self, of: Of) -> list[Step]:
        """The recursion, and where it ends."""
        horizon = self._model.objective.horizon
        if horizon is None:
            return [None]
        last = horizon - (of == "Q")
        if isinstance(self.bellman.policy, list):
            return [self._step] * (self._step <= last)
        return ["t", last] if last else [last]

    def _listed(self, of: Of, step: Step) -> Iterator[Equation]:
        for state in self._states():
            yield from self.bellman.equations(state, of, step)

    def matrix_form(self) -> Iterator[Section]:
        solution, objective = self._solution, self._model.objective
        if not isinstance(solution, Solution) or not solution.model.graph.choice_count:
            return
        blocks: list[Block] = [rules.matrix_form(objective)]
        largest = _LARGEST_MATRIX_ASKED if self._everything else _LARGEST_MATRIX
        acting = (~self._model.graph.is_terminal()).sum()
        if acting <= largest:
            try:
                system = linear_system(self.bellman, solution)
            except Fault:
                # The optimal policy says nothing of states that only other values reach.
                system = linear_system(Bellman(self._model, self.bellman.policy, False), solution)
            blocks.append(Matrices(system.states, system.P, {"r": system.r}))
            blocks += rules.about_matrix(objective, system.is_regular)
        else:
            blocks.append(f"P has {acting:,} rows, too many to show.")
        whose = "the optimal policy" if self.bellman.policy is None else "the policy"
        when = "" if solution.step is None else f" at step {solution.step}"
        now = " at the present values" * (bool(self.bellman.names) and self.bellman.policy is None)
        yield Section("matrix_form", f"Matrix form, for {whose}{now}{when}", blocks)

    def arithmetic(self) -> Iterator[Section]:
        solution, model = self._solution, self._model
        if not isinstance(solution, Solution):
            lines = [solution.diagnostics[0].message, *solution.diagnostics[0].notes]
            yield Section("arithmetic", "There are no numbers to put in", lines)
            return
        positions = [self.bellman.tableau.position(self._focus)]
        if self._is_whole and (self._everything or model.state_count <= _MOST_STATES_WORKED):
            positions = [
                at for at in model.states.order.tolist() if model.graph.choices(at)
            ] or positions
        working, blocks = Working(solution), list[Block]()
        for position in positions:
            blocks.append(list(working.equations(position)))
            if solution.evaluated is None and len(solution.model.graph.choices(position)) > 1:
                best = listing(solution.best_actions(position))
                blocks.append(f"best in {model.states.name(position)}: {best}")
        blocks += (f"note: {note}" for note in solution.notes)
        yield Section("arithmetic", "With the numbers put in", blocks)
