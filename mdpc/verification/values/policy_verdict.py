"""The verdict on a policy, which depends only on its exact value.

No mistake is named. A single policy says too little: a right learner that is stopped early can
end with almost any.
"""

from collections.abc import Sequence

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.columns import align, counted
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.vectors import Bounds
from mdpc.verification.values.acceptance import accept_policy
from mdpc.verification.values.answers import Goal
from mdpc.verification.values.regret import Regret, regrets
from mdpc.verification.verdict import Verdict

_WORST_SHOWN = 5


def judge_policy(
    model: Model,
    policy: Policy | Sequence[Policy],
    goal: Goal,
    tolerance: float,
    *,
    everywhere: bool = False,
) -> Verdict:
    """The regret is over the start or, with `everywhere`, in the worst state."""
    try:
        for loss in regrets(policy, goal.solutions(model)):
            outcome, allowed = accept_policy(loss, tolerance, everywhere, is_last=False)
            if outcome == "pass" or (outcome == "fail" and _is_sharp(loss, everywhere)):
                break
        else:
            outcome, allowed = accept_policy(loss, tolerance, everywhere, is_last=True)
    except SpecError as error:
        goal.solve(model)
        return Verdict("fail", "the policy has no value", tuple(str(error).splitlines()))
    reference, losses = loss.reference, _proved_losses(loss.by_state)
    worst = float(losses.max())
    regret, where = float(_proved_losses(loss.at_start)[0]), "from the start"
    if everywhere:
        regret, where = worst, "in its worst state"
    notes = [f"the regret may be {tolerance:g}" if tolerance else "by default, any regret fails"]
    if allowed > tolerance:
        notes = [f"floats cannot prove a tie, but the regret is proved to be at most {allowed:.2g}"]
    facts = []
    for name, solution in (("this policy", loss.own), (goal.name, reference)):
        word = "cost" if model.objective.minimize else "value"
        facts.append([f"{word} of {name}", f"{solution.reported(solution.start).floats[0]:.9g}"])
    summary = f"the policy loses {regret:.6g} {where} against {goal.name}"
    compared = Comparison(reference, loss.own.values.floats, per_action=False)
    if outcome == "inconclusive":
        bounds = loss.by_state if everywhere else loss.at_start
        span = f"between {max(bounds.lower.max(), 0):.3g} and {bounds.upper.max():.3g}"
        summary = f"the policy loses {span} {where}, and the bounds can be made no tighter"
        return Verdict(outcome, summary, notes=(*notes,), comparison=compared)
    if outcome == "pass":
        if worst > tolerance:
            states = counted(int((losses > tolerance).sum()), "state")
            notes.append(f"it loses up to {worst:.6g} from {states}, which `everywhere` judges too")
        summary = summary if regret > 0 else f"the policy is as good as {goal.name}"
        return Verdict("pass", summary, (*align(facts),), (), (*notes,), worst, regret, compared)
    own = loss.own.evaluated
    is_loop = goal.is_optimal and model.objective.may_diverge and loss.is_exact
    if is_loop and own and reference.is_best[own.choices].all():
        notes.insert(0, "each of its actions has the best Q, but it keeps to a loop for ever")
    evidence = (*_worst_states(loss, losses), "", *align(facts))
    return Verdict("fail", summary, evidence, (), (*notes,), worst, regret, compared)


def _proved_losses(bounds: Bounds) -> Array:
    return np.where((bounds.lower <= 0) & (bounds.upper >= 0), 0, bounds.floats)


def _is_sharp(loss: Regret, everywhere: bool) -> bool:
    """Whether the regret is known well enough to report it."""
    bounds = loss.by_state if everywhere else loss.at_start
    return bool(bounds.upper.max() <= 1.001 * bounds.lower.max())


def _worst_states(loss: Regret, losses: Array) -> list[str]:
    """Those where the policy's own action is at fault come first."""
    reference = loss.reference
    model, own = reference.model, loss.own.evaluated
    assert own is not None
    is_at_fault = np.zeros(model.state_count, bool)
    is_at_fault[model.graph.owners()[own.choices[~reference.is_best[own.choices]]]] = True
    losing = np.flatnonzero(losses > 0)
    rows = [["state", "takes", "best", "loses"]]
    for state in losing[np.lexsort((-losses[losing], ~is_at_fault[losing]))][
        :_WORST_SHOWN
    ].tolist():
        taken = loss.own.policy_at(state)
        if isinstance(taken, dict):
            likeliest = sorted(taken.items(), key=lambda pair: -pair[1])[:3]
            taken = ", ".join(f"{action} {float(share):.3g}" for action, share in likeliest)
        best = model.action(reference.choices[state])
        rows.append([model.states.name(state), str(taken), str(best), f"{losses[state]:.6g}"])
    return align(rows, right=(3,))
