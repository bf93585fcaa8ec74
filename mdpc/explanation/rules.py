"""The general formulas that head an explanation, and what to know about them."""

from mdpc.explanation.bellman import Of
from mdpc.explanation.documents import Rule
from mdpc.model.objectives import Objective

_IN_LATEX = {
    "max_a'": r"\max_{a'}",
    "max_a": r"\max_a",
    "min_a'": r"\min_{a'}",
    "min_a": r"\min_a",
    "Σ_s'": r"\sum_{s'}",
    "Σ_a'": r"\sum_{a'}",
    "Σ_a": r"\sum_a",
    "γ": r"\gamma ",
    "π": r"\pi",
    "|": r"\mid",
    "−": "-",
    "⁻¹": "^{-1}",
    ", so ": r", \text{ so } ",
}


def _rule(*lines: str) -> Rule:
    latex = " \\\\\n".join(line.replace(" = ", " &= ", 1) for line in lines)
    for plain, typeset in _IN_LATEX.items():
        latex = latex.replace(plain, typeset)
    return Rule("\n".join(lines), f"\\begin{{aligned}}\n{latex}\n\\end{{aligned}}")


def bellman(objective: Objective, of: Of, is_optimum: bool) -> Rule:
    def decide(state: str, action: str) -> str:
        extreme = "min" if objective.minimize else "max"
        return f"{extreme}_{action}" if is_optimum else f"Σ_{action} π({action} | {state})"

    here, there, mean = decide("s", "a"), decide("s'", "a'"), "Σ_s' p(s' | s, a)"
    reward = "c(s, a)" if objective.minimize else "r(s, a)"
    if objective.is_per_step and of == "V":
        return _rule(
            f"g(s) = {here} {mean} g(s')", f"h(s) = {here} [{reward} − g(s) + {mean} h(s')]"
        )
    if objective.is_per_step:
        return _rule(
            f"Q(s, a) = {mean} {there} Q(s', a')",
            f"h(s, a) = {reward} − g(s) + {mean} {there} h(s', a')",
        )
    now, later = ("", "") if objective.horizon is None else ("_t", "_{t+1}")
    if of == "V":
        return _rule(f"V{now}(s) = {here} [{reward} + γ {mean} V{later}(s')]")
    return _rule(f"Q{now}(s, a) = {reward} + γ {mean} {there} Q{later}(s', a')")


def caveats(objective: Objective, some_lose_gain: bool) -> list[str]:
    if objective.is_per_step:
        losers = " Only the actions that attain g, at the present values, compete for h."
        return [
            "g is the gain, the long-run reward per step, and h the bias. The equations leave a "
            "constant in h open; the bias is the solution whose long-run mean is 0."
            + losers
            * some_lose_gain
        ]
    if objective.may_diverge:
        return [
            "At discount 1 these equations have other solutions, or no finite one, if a policy can "
            "go on for ever. V is the expected total reward"
            + ", and infinite for a policy that may never end" * objective.must_end
            + "."
        ]
    return []


def matrix_form(objective: Objective) -> Rule:
    if objective.is_per_step:
        return _rule("g = Pg", "h = r − g + Ph")
    if objective.horizon is not None:
        return _rule("V_t = r + γPV_{t+1}")
    return _rule("V = r + γPV, so V = (I − γP)⁻¹r")


def about_matrix(objective: Objective, is_regular: bool) -> list[str]:
    costs = ["r holds costs."] * objective.minimize
    if is_regular or objective.is_per_step or objective.horizon is not None:
        return costs
    return [*costs, "At discount 1 this policy can go on for ever, so I − γP has no inverse."]
