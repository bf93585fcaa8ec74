"""The Bellman equation of a spec with real variables, as an integral, and Riccati's equation."""

from collections.abc import Iterator, Sequence

from mdpc.base.diagnostics import LimitError
from mdpc.base.numbers.derived import Number
from mdpc.control.solution import ControlSolution
from mdpc.control.system import system_of
from mdpc.control.views import ControlDocument, numeral, polynomial, quadratic
from mdpc.explanation.explanations import Explanation
from mdpc.lang.mdp import syntax
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.blocks import Block, Lines, Math, Section
from mdpc.render.captions import describe
from mdpc.render.document import USUAL

_DIGITS = USUAL.digits
_IN_LATEX = {
    "max_u": r"\max_u",
    "min_u": r"\min_u",
    "log": r"\log",
    "exp": r"\exp",
    "∫": r"\int",
    " dx'": r"\,dx'",
    " du": r"\,du",
    "γ": r"\gamma ",
    "α": r"\alpha ",
    "π": r"\pi",
    "|": r"\mid",
    "−": "-",
    ",  ": r",\quad ",
    "⁻¹": "^{-1}",
    "ᵀ": r"^\top ",
    "ₜ₊₁": "_{t+1}",
    "ₜ": "_t",
}


class _Formulas(Math):
    """Equations in fixed symbols, with no text of the spec."""

    def __init__(self, *lines: str) -> None:
        self._lines = lines

    def lines(self) -> Sequence[str]:
        return self._lines

    def formulas(self) -> Iterator[str]:
        for line in self._lines:
            for plain, latex in _IN_LATEX.items():
                line = line.replace(plain, latex)
            yield line


class ContinuousExplanation(Explanation):
    def _lines(self) -> Iterator[tuple[str, str]]:
        for section in self.sections():
            for block in section.blocks:
                if isinstance(block, Math | Lines):
                    lines = block.lines() if isinstance(block, Math) else block.lines
                    yield from ((section.key, line) for line in lines)

    def data(self) -> dict[str, object]:
        return {"equations": [{"section": key, "text": line} for key, line in self._lines()]}

    def rows(self) -> Iterator[Sequence[str]]:
        yield "section", "equation"
        yield from self._lines()


def explain_continuous(model: Model, policy: object, state: object, step: int) -> Explanation:
    sections = [Section([describe(model)]), _bellman(model, policy is None)]
    try:
        solution = ControlSolution(model, None if policy == "optimal" else policy, step=step)
    except LimitError as error:
        [reason] = error.diagnostics
        place = f" (line {reason.span.line}, `{reason.span.text}`)" if reason.span else ""
        sections.append(Section([f"No solution is given{place}: {reason.message}."], "Solution"))
        return ContinuousExplanation(sections, [])
    document = ControlDocument(solution, USUAL)
    if step != model.horizon:
        sections.append(_riccati(solution, document))
    blocks = document.formulas(solution)
    if state is not None:
        point = solution.read_state(state)
        where = ", ".join(numeral(x, _DIGITS) for x in point)
        blocks.append(Lines([f"V({where}) = {numeral(solution.number(point), _DIGITS)}"]))
    title = f"Solution at step {step}" if model.horizon else "Solution"
    return ContinuousExplanation([*sections, Section(blocks, title, "solution")], [])


def _bellman(model: Model, is_optimum: bool) -> Section:
    objective, system = model.objective, system_of(model)
    now, then = ("ₜ", "ₜ₊₁") if model.horizon else ("", "")
    paid, q = "c" if objective.minimize else "r", f"Q{now}(x, u)"
    minus = "+" if objective.minimize else "−"
    negated = "−" * objective.minimize
    if objective.temperature != 0:
        value = f"{negated}α log ∫ exp({negated}{q} / α) du"
        value = value if is_optimum else f"∫ π(u | x) ({q} {minus} α log π(u | x)) du"
    else:
        best = "min_u" if objective.minimize else "max_u"
        value = f"{best} {q}" if is_optimum else f"∫ π(u | x) {q} du"
    future = f"∫ p(x' | x, u) V{then}(x') dx'"
    ahead = f"− g + {future}" if objective.is_per_step else f"+ γ {future}"
    words = (
        f"Here x is the state, u the action, {paid} the mean {objective.noun} of a step, and p the "
        "density of the next state. An integral is a sum over whatever is discrete, and a step "
        "that ends the episode adds nothing to it."
    )
    words += " V is the bias, and g the gain." * objective.is_per_step
    actions = [x for x in system.spec.tree.walk() if isinstance(x, syntax.ActionDecl)]
    blocks: list[Block] = [
        _Formulas(f"V{now}(x) = {value}", f"{q} = {paid}(x, u) {ahead}"),
        f"{words} The spec gives {paid} and p:",
        Lines([line for action in actions for line in action.text.splitlines()]),
    ]
    return Section(blocks, "Bellman equation", "bellman")


def _matrix(numbers: Array) -> str:
    return f"[{'; '.join(', '.join(numeral(x, _DIGITS) for x in row) for row in numbers)}]"


def _riccati(solution: ControlSolution, document: ControlDocument) -> Section:
    model, size = solution.model, solution.regulator.size
    cost, dynamics, noise, survival = solution.regulator.stage(solution.step)
    names, sign = [*document.variables, "", *document.arguments], -model.objective.sign
    order = [*range(size), *range(size + 1, len(names)), size]
    lines = []
    for at, name in enumerate(document.variables):
        terms: list[tuple[Number, str]] = [(dynamics[at, i], names[i]) for i in order]
        lines.append(f"{name}' = {polynomial(terms, _DIGITS)}" + " + noise" * (noise[at, at] != 0))
    lines.append(f"mean {model.objective.noun} = {quadratic(cost * sign, names, _DIGITS)}")
    x, u = slice(size), slice(size + 1, None)
    parts = {"A": dynamics[x, x], "B": dynamics[x, u], "M": cost[x, x] * sign}
    parts |= {"N": cost[x, u] * sign, "R": cost[u, u] * sign, "W": noise[x, x]}
    lines += [f"{name} = {_matrix(part)}" for name, part in parts.items() if part.size]
    now, then = ("Pₜ", "Pₜ₊₁") if model.horizon else ("P", "P")
    if solution.given is None and solution.regulator.inputs:
        title, formulas = "Riccati's equation", [
            f"K = (R + γ Bᵀ {then} B)⁻¹ (Nᵀ + γ Bᵀ {then} A)",
            f"{now} = M + γ Aᵀ {then} A − (N + γ Aᵀ {then} B) K",
        ]  # fmt: skip
    else:
        title, formulas = "Lyapunov's equation", [
            f"{now} = M − N K − Kᵀ Nᵀ + Kᵀ R K + γ (A − B K)ᵀ {then} (A − B K)"
        ]  # fmt: skip
    words = (
        f"The dynamics have the linear part A x + B u, and the {model.objective.noun} has the "
        "quadratic part with the blocks M, N and R. Since V is quadratic, its integral needs only "
        "the mean and the covariance W of the next state, and noise adds γ tr(P W) to each step. "
        "Matching the quadratic terms gives:"
    )
    formulas.insert(0, "V(x) = xᵀ P x + pᵀ x + c,  u = −K x + k")
    if survival != 1:
        chance = numeral(survival, _DIGITS)
        words = f"An episode goes on with probability {chance}, which is part of γ here. {words}"
    after = f"Q({', '.join(filter(None, names))})"
    q = f"{after} = {quadratic(solution.backup.action_value * sign, names, _DIGITS)}"
    return Section([Lines(lines), words, _Formulas(*formulas), Lines([q])], title, "riccati")
