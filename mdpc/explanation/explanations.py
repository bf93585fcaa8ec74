"""`mdpc.explain`: a model's Bellman equations, and how each number arises."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from mdpc.base import limits
from mdpc.base.diagnostics import Fault, LimitError, SpecError, listing
from mdpc.base.files import PathLike
from mdpc.base.numbers.numerals import show
from mdpc.explanation.bellman import BellmanSystem, Equation, Of, Step, linear_system
from mdpc.explanation.equations import at_other_values, state_of
from mdpc.explanation.typesetting import (
    EquationBlock,
    GeneralFormula,
    LatexPrinter,
    MatrixBlock,
    SympyPrinter,
    TextPrinter,
)
from mdpc.explanation.worked_steps import WorkedSteps
from mdpc.explore.interpreter import State
from mdpc.io.loading import as_model
from mdpc.model.model import Model
from mdpc.model.objectives import Objective
from mdpc.model.time_expansion import StatesAtStep
from mdpc.render.blocks import Block, Section
from mdpc.render.captions import describe
from mdpc.render.document import Document
from mdpc.solvers.request import check_step
from mdpc.solvers.solution import Solution
from mdpc.symbolic.notation import letter_for
from mdpc.symbolic.parametric_model import read_symbolic_policy

_MOST_TERMS, _MOST_STATES_WORKED, _LARGEST_MATRIX, _LARGEST_MATRIX_ASKED = 200, 6, 12, 300
_MOST_TERMS_OF_ONE_STATE = 500
_ABOUT_STEPS = "This model changes from step to step, so a state is written with its step."


def explain(
    model: Model | PathLike,
    policy: object = None,
    *,
    state: object = None,
    symbolic: object = True,
    step: int = 0,
    everything: bool = False,
    fully_observed: bool = False,
) -> "Explanation":
    """The equations for V and for Q, their matrix form, and the same with the numbers put in.

    Args:
        model: A model, or the path of one.
        policy: Anything that `evaluate` takes, or None for the optimum.
        state: The only state to show. By default a large model shows only a start state.
        symbolic: The parameters that stay symbols: True for all, False for none, or their names.
        step: The step of a horizon whose numbers are shown.
        everything: Whether to show a large model in full.
        fully_observed: Let the policy see the state, whatever `observe` shows.

    Returns:
        A document that prints as text, and has `text()`, `markdown()` and `latex()`.

    Example:
        >>> "V(A) = max(3, 4.5, 3.2) = 4.5" in mdpc.explain("specs/invest.mdp").text()
        True
    """
    model = as_model(model).fully_observed(fully_observed)
    if model.is_continuous:
        from mdpc.explanation.continuous import explain_continuous

        if not isinstance(symbolic, bool):
            model.require_finite("`explain --symbolic`")
        return explain_continuous(model, policy, state, step)
    if policy is None and model.hides_state:
        from mdpc.explanation.beliefs import belief_sections

        if state is not None or step or not isinstance(symbolic, bool):
            model.refuse_hidden_state("--state, --step or --symbolic")
        return Explanation(list(belief_sections(model, everything)), ())
    explainer = _Explainer(model, policy, state, symbolic, step, everything)
    with at_other_values():
        sections = [
            explainer.heading(),
            explainer.equations("V"),
            explainer.equations("Q"),
            *explainer.matrix_form(),
            *explainer.arithmetic(),
        ]
    return Explanation(sections, explainer.bellman.names)


class Explanation(Document):
    """Prints as text, and shows as Markdown in a notebook. `names` are the symbols' names."""

    json_layout = "indented"

    def __init__(self, sections: Sequence[Section], names: Sequence[str]) -> None:
        self._sections, self.names = sections, names

    def sections(self) -> Sequence[Section]:
        return self._sections

    def _equations(self) -> Iterator[tuple[str, Equation]]:
        for section in self._sections:
            for block in section.blocks:
                if isinstance(block, EquationBlock):
                    yield from ((section.key, equation) for equation in block.equations)

    def data(self) -> dict[str, object]:
        """`left`, `right` and the entries of the matrices are text for `sympy.sympify`."""
        from sympy import srepr

        text, latex, algebra = (
            TextPrinter(self.names),
            LatexPrinter(self.names),
            SympyPrinter(self.names),
        )
        equations = [
            {
                "section": key,
                "text": text.equation(equation),
                "latex": latex.equation(equation),
                "left": srepr(algebra(equation.sides[0])),
                "right": srepr(algebra(equation.sides[-1])),
            }
            for key, equation in self._equations()
        ]
        blocks = [block for section in self._sections for block in section.blocks]
        notes = [block for block in blocks if isinstance(block, str)]
        data: dict[str, object] = {"symbols": self.names, "equations": equations, "notes": notes}
        for system in (block.system for block in blocks if isinstance(block, MatrixBlock)):
            *matrix, rewards = ([srepr(algebra(x)) for x in row] for row in (*system.P, system.r))
            data["matrix_form"] = {"states": system.states, "P": matrix, "r": rewards}
        return data

    def rows(self) -> Iterator[Sequence[str]]:
        text = TextPrinter(self.names)
        yield "section", "unknown", "equation"
        yield from ((key, text(x.sides[0]), text.equation(x)) for key, x in self._equations())

    def __repr__(self) -> str:
        return self.text().rstrip("\n")

    _repr_markdown_ = Document.markdown


class _Explainer:
    def __init__(
        self,
        model: Model,
        policy: object,
        state: object,
        symbolic: object,
        step: int,
        everything: bool,
    ) -> None:
        self._model, self._step, self._everything = model, step, everything
        self.bellman = BellmanSystem(model, read_symbolic_policy(model, policy), symbolic)
        check_step(model, step)
        self._asked = None if state is None else state_of(model, state, step)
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
        model, starts = self._model, self._model.start.graph.successor[:1000].tolist()
        if model.states.horizon and self._step:
            starts = StatesAtStep(model.states, self._step).order[:1000].tolist() or starts
        return [max(starts, key=lambda at: min(len(self._model.graph.choices(at)), 2))]

    @cached_property
    def _solution(self) -> Solution | SpecError | LimitError:
        try:
            return self.bellman.solution(self._step)
        except (SpecError, LimitError) as error:
            return error

    def _states(self) -> list[State]:
        return list(self.bellman.transitions.states()) if self._is_whole else [self._focus]

    def heading(self) -> Section:
        model, names = self._model, self.bellman.names
        values = {name: x for name, (x, _) in model.parameters.items()}
        now = [
            f"{letter_for(x, names)} = {show(values.get(x, model.objective.discount))}"
            for x in names
        ]
        lines = [describe(model) + f"; at present {', '.join(now)}" * bool(now)]
        if not self._is_whole and self._asked is None:
            name = self.bellman.transitions.name(self._focus)
            lines.append(
                f"This shows the state {name}; --state picks another, and --all shows all."
            )
        return Section(lines, key="model")

    def equations(self, of: Of) -> Section:
        objective, is_optimum = self._model.objective, self.bellman.policy is None
        blocks: list[Block] = [_bellman_formula(objective, of, is_optimum)]
        if objective.temperature != 0:
            blocks = _soft_formulas(objective, of, is_optimum)
        if self._fits(of):
            listed = [x for step in self._steps(of) for x in self._listed(of, step)]
            blocks += [EquationBlock(listed, self.bellman.names)] * bool(listed)
        else:
            blocks.append("Even one state's equations are too long to read; --all shows them.")
        if of == "V" and self._model.states.horizon:
            final = " The last step's reward includes γ times the final reward."
            blocks.append(_ABOUT_STEPS + final * (self._model.last_values is not None))
        elif of == "V":
            blocks += _caveats(
                objective,
                is_optimum and objective.is_per_step and bool(self.bellman.gain_suboptimal),
            )
        kind = "optimality" if is_optimum else "expectation"
        soft = "Soft " * bool(objective.temperature != 0)
        return Section(blocks, f"{soft}Bellman {kind} equations for {of}", f"{kind}_{of.lower()}")

    def _fits(self, of: Of) -> bool:
        if self._is_whole or self._everything:
            return True
        graph = self._model.graph
        choices = graph.choices(self.bellman.transitions.position(self._focus))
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
        """The steps to give equations for: a general one, t, and the last."""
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
        blocks: list[Block] = [_matrix_formula(objective)]
        largest = _LARGEST_MATRIX_ASKED if self._everything else _LARGEST_MATRIX
        acting = (~self._model.graph.is_terminal()).sum()
        if acting <= largest:
            try:
                system = linear_system(self.bellman, solution)
            except Fault:
                # The optimal policy says nothing of states that only other values reach.
                system = linear_system(
                    BellmanSystem(self._model, self.bellman.policy, False), solution
                )
            blocks.append(MatrixBlock(system, self.bellman.names))
            blocks += _about_matrix(objective, system.is_invertible)
        else:
            blocks.append(f"P has {acting:,} rows, too many to show.")
        whose = "the optimal policy" if self.bellman.policy is None else "the policy"
        when = "" if solution.step is None else f" at step {solution.step}"
        now = " at the present values" * (bool(self.bellman.names) and self.bellman.policy is None)
        yield Section(blocks, f"Matrix form, for {whose}{now}{when}", "matrix_form")

    def arithmetic(self) -> Iterator[Section]:
        solution, model = self._solution, self._model
        if not isinstance(solution, Solution):
            lines = [solution.diagnostics[0].message, *solution.diagnostics[0].notes]
            yield Section(lines, "There are no numbers to put in", "arithmetic")
            return
        positions = [self.bellman.transitions.position(self._focus)]
        if self._is_whole and (self._everything or model.state_count <= _MOST_STATES_WORKED):
            positions = [
                at for at in model.states.order.tolist() if model.graph.choices(at)
            ] or positions
        steps, blocks = WorkedSteps(solution), list[Block]()
        for position in positions:
            blocks.append(EquationBlock(list(steps.equations(position)), self.bellman.names))
            if solution.evaluated is None and len(solution.model.graph.choices(position)) > 1:
                best = listing(solution.best_actions(position))
                blocks.append(f"best in {model.states.name(position)}: {best}")
        blocks += (f"note: {note}" for note in solution.notes)
        yield Section(blocks, "With the numbers put in", "arithmetic")


def _bellman_formula(objective: Objective, of: Of, is_optimum: bool) -> GeneralFormula:
    def decide(state: str, action: str) -> str:
        extreme = "min" if objective.minimize else "max"
        return f"{extreme}_{action}" if is_optimum else f"Σ_{action} π({action} | {state})"

    here, there, mean = decide("s", "a"), decide("s'", "a'"), "Σ_s' p(s' | s, a)"
    reward = "c(s, a)" if objective.minimize else "r(s, a)"
    if objective.is_per_step and of == "V":
        return GeneralFormula(
            f"g(s) = {here} {mean} g(s')", f"h(s) = {here} [{reward} − g(s) + {mean} h(s')]"
        )
    if objective.is_per_step:
        return GeneralFormula(
            f"Q(s, a) = {mean} {there} Q(s', a')",
            f"h(s, a) = {reward} − g(s) + {mean} {there} h(s', a')",
        )
    now, later = ("", "") if objective.horizon is None else ("_t", "_{t+1}")
    if of == "V":
        return GeneralFormula(f"V{now}(s) = {here} [{reward} + γ {mean} V{later}(s')]")
    return GeneralFormula(f"Q{now}(s, a) = {reward} + γ {mean} {there} Q{later}(s', a')")


def _soft_formulas(objective: Objective, of: Of, is_optimum: bool) -> list[Block]:
    """The general equations under `entropy`, with the derivation of the optimal one."""
    now, later = ("", "") if objective.horizon is None else ("_t", "_{t+1}")
    v, q, after = f"V{now}(s)", f"Q{now}(s, a)", f"+ γ Σ_s' p(s' | s, a) V{later}(s')"
    if objective.is_per_step:
        v, q, after = "h(s)", "h(s, a)", "− g(s) + Σ_s' p(s' | s, a) h(s')"
    reward, extreme, minus, bonus, advantage = "r", "max", "", "−", f"{q} − {v}"
    if objective.minimize:
        reward, extreme, minus, bonus, advantage = "c", "min", "−", "+", f"{v} − {q}"
    backup, mean = f"{q} = {reward}(s, a) {after}", f"Σ_a π(a | s) [{q} {bonus} α log π(a | s)]"
    closed = f"{v} = {minus}α log Σ_a exp({minus}{q} / α)"
    if of == "Q":
        return [GeneralFormula(backup, closed if is_optimum else f"{v} = {mean}")]
    paid = f"Each step also earns α = {show(objective.temperature)} times the policy's entropy."
    if not is_optimum:
        return [paid, GeneralFormula(f"{v} = {mean}", backup)]
    return [
        paid,
        GeneralFormula(f"{v} = {extreme}_π {mean}", backup),
        "The probabilities sum to 1, so at the optimum the derivative by each is the same "
        "(Lagrange). The bracket is then the same for every action, and equal to its mean:",
        GeneralFormula(f"π(a | s) = exp(({advantage}) / α)"),
        "Summing this over the actions must give 1, which is the soft Bellman equation:",
        GeneralFormula(closed),
    ]


def _caveats(objective: Objective, some_lose_gain: bool) -> list[str]:
    if objective.is_per_step:
        losers = " Only the actions that attain g, at the present values, compete for h."
        text = (
            "g is the gain, the long-run reward per step, and h the bias. The equations leave a "
            "constant in h open; the bias is the solution whose long-run mean is 0."
        )
        return [text + losers * some_lose_gain]
    if objective.may_diverge:
        return [
            "At discount 1 these equations have other solutions, or no finite one, if a policy can "
            "go on for ever. V is the expected total reward"
            + ", and infinite for a policy that may never end" * objective.must_end
            + "."
        ]
    return []


def _matrix_formula(objective: Objective) -> GeneralFormula:
    if objective.is_per_step:
        return GeneralFormula("g = Pg", "h = r − g + Ph")
    if objective.horizon is not None:
        return GeneralFormula("V_t = r + γPV_{t+1}")
    return GeneralFormula("V = r + γPV, so V = (I − γP)⁻¹r")


def _about_matrix(objective: Objective, is_invertible: bool) -> list[str]:
    costs = ["r holds costs."] * objective.minimize
    costs += ["r includes what entropy earns."] * bool(objective.temperature != 0)
    if is_invertible or objective.is_per_step or objective.horizon is not None:
        return costs
    return [*costs, "At discount 1 this policy can go on for ever, so I − γP has no inverse."]
