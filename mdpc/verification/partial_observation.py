"""The verdict on a policy by observation, or a controller, against the best such policy."""

from mdpc.base.numbers.numerals import to_float
from mdpc.io.policies import read_policy
from mdpc.model.model import Model
from mdpc.pomdp.policies import as_controller, check_by_observation, keyed_by_state
from mdpc.pomdp.solve import enclosed, evaluate_controller, solve_pomdp
from mdpc.pomdp.views import value_text
from mdpc.render.columns import align
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Exact
from mdpc.verification.values.tables import rows_by_state
from mdpc.verification.verdict import Outcome, Verdict

_FINE_TOLERANCE = 1e-9


def judge_by_observation(
    model: Model, given: object, observation: str | None, tolerance: float, seconds: float | None
) -> Verdict:
    """It passes if its regret from the start is proved to be within the tolerance, and fails if
    that is proved to be more."""
    own: Solution
    if (controller := as_controller(given)) is not None:
        own = evaluate_controller(model, controller, tolerance=_FINE_TOLERANCE)
    else:
        table = rows_by_state(model, keyed_by_state(model, given), observation)
        check_by_observation(model, policy := read_policy(model, table, observation))
        own = solve_model(model, policy, tolerance=_FINE_TOLERANCE)
    best = solve_pomdp(model, time_limit=seconds) if model.hides_state else solve_model(model)
    if isinstance(best.start, Exact) and isinstance(own.start, Exact):
        least = most = to_float(best.start.minus(own.start).number(0))
    else:
        loss = enclosed(best.start).minus(enclosed(own.start))
        least, most = max(float(loss.lower[0]), 0), float(loss.upper[0])
    outcome: Outcome = (
        "pass" if most <= tolerance else "fail" if least > tolerance else "inconclusive"
    )
    amounts = dict.fromkeys(f"{x:.6g}" for x in (least, most))
    amount = "between " * (len(amounts) > 1) + " and ".join(amounts)
    goal = "the best policy by observation"
    summary = f"loses {amount} from the start against" if most > 0 else "is as good as"
    facts = [
        [f"{model.value_noun} of {name}", value_text(x.reported(x.start), 9)]
        for name, x in (("this policy", own), (goal, best))
    ]
    notes = [f"the regret may be {tolerance:g}" if tolerance else "by default, any regret fails"]
    if outcome == "inconclusive":
        notes.append("a larger --tolerance or --time-limit may decide it")
    if outcome == "fail" and controller is None:
        notes.append("this policy has no memory, and the best one may use all that it has seen")
    summary = f"the policy {summary} {goal}"
    return Verdict(outcome, summary, (*align(facts),), notes=(*notes,), regret=least)
