"""The verdict on a policy, which depends only on its exact value."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from mdpc.base.diagnostics import SpecError
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.render.columns import align, counted
from mdpc.solvers.comparison import Comparison
from mdpc.solvers.vectors import Bounds
from mdpc.verification.values.acceptance import accept_policy
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.cases import MOST_OUTCOMES, MOST_STATES, Case, Extras
from mdpc.verification.values.goals import Goal
from mdpc.verification.values.mistakes import MISTAKES
from mdpc.verification.values.regret import Regret, regrets
from mdpc.verification.values.training import Training
from mdpc.verification.verdict import Diagnosis, Verdict

_WORST_SHOWN, _MOST_NAMED = 5, 3


def judge_policy(
    model: Model,
    policy: Policy | Sequence[Policy],
    goal: Goal,
    training: Training,
    *,
    everywhere: bool = False,
) -> Verdict:
    """The regret is over the start or, with `everywhere`, in the worst state."""
    tolerance = training.tolerance or 0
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
    own, found = loss.own.evaluated, _diagnoses(model, loss, training, everywhere)
    is_loop = goal.is_optimal and model.objective.may_diverge and loss.is_exact
    if is_loop and own and reference.is_best[own.choices].all():
        notes.insert(0, "each of its actions has the best Q, but it keeps to a loop for ever")
    evidence = (*_worst_states(loss, losses), "", *align(facts))
    diagnoses = tuple(islice(found, _MOST_NAMED * goal.is_optimal))
    return Verdict("fail", summary, evidence, diagnoses, (*notes,), worst, regret, compared)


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


def _diagnoses(
    model: Model, loss: Regret, training: Training, everywhere: bool
) -> Iterator[Diagnosis]:
    """The mistaken learners for which the policy's likeliest actions are the best."""
    steps = model.objective.stage_count
    is_large = (
        steps * model.state_count > MOST_STATES
        or steps * len(model.graph.successor) > MOST_OUTCOMES
    )
    if is_large or model.objective.is_per_step:
        return
    answer = Answer(Goal().solve(model), Goal(), per_action=True)
    case = Case.of(
        answer, answer.exact, answer.exact[None], answer.judged, answer.doubt, training, Extras()
    )
    case, learner = replace(case, is_policy=True), answer.learner
    weights = answer.weights_of(loss.own.every_step())
    taken = weights == learner.best(weights)[learner.owner]
    is_reached = learner.reached(taken, everywhere | (learner.start > 0))
    taken &= is_reached[learner.owner]

    gaps = learner.best(case.exact)[learner.owner] - case.exact
    in_play = (is_reached & (learner.per_state(gaps) > 0))[learner.owner]
    blind_guess = float(np.log(learner.per_state(in_play).clip(1)).sum())

    def cost_of_ties(q: Array | None) -> float:
        """Minus the log of the chance that a greedy policy for these values is this one."""
        if q is None or np.abs(q[answer.is_finite]).max(initial=0) > 1e6 * answer.largest:
            return np.inf
        is_best = learner.best(q)[learner.owner] - q <= 1e-7 * np.abs(q).max()
        cost = float(np.log(learner.per_state(is_best * in_play).clip(1)).sum())
        return cost if is_best[taken].all() and cost < max(blind_guess / 2, 1) else np.inf

    if (gaps <= answer.doubt + 1e-12)[taken].all():
        return
    fits = [
        (suspect.cost + cost_of_ties(suspect.learner.limit(case.exact)), mistake, suspect.does)
        for mistake in MISTAKES
        for suspect in mistake.suspects(case)
    ]
    named = set()
    for cost, mistake, does in sorted(fits, key=lambda fit: fit[0]):
        if cost < np.inf and mistake.id not in named:
            named.add(mistake.id)
            yield mistake.shown_by(f"This policy is the best for a learner that {does}.")
