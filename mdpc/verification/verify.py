"""`mdpc.verify`: checks its arguments, and hands them to the check that they ask for.

`values.acceptance` decides whether a table or a policy passes, and `values.diagnosis` names the
mistake behind one that does not.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from mdpc.base.arguments import between, whole
from mdpc.base.diagnostics import SpecError
from mdpc.base.files import PathLike
from mdpc.io.loading import as_model
from mdpc.io.policies import read_policy
from mdpc.model.model import Model
from mdpc.verification.values.answers import Goal
from mdpc.verification.values.noise import Training
from mdpc.verification.values.policy_verdict import judge_policy
from mdpc.verification.values.table_verdict import judge_table
from mdpc.verification.verdict import Verdict

_SEEING_THE_STATE = (
    "the best policy by observation has no table of values, so the errors and the regret are "
    "against a policy that sees the state; verify the agent's policy to judge it by observation"
)


def verify(
    model: Model | PathLike,
    *,
    q: object = None,
    v: object = None,
    policy: object = None,
    transitions: object = None,
    markov: bool = False,
    of: object = "optimal",
    tolerance: float | None = None,
    learning_rate: float | None = None,
    visits: object = None,
    decay: float | None = None,
    max_episode_steps: int | None = None,
    observation: str | None = None,
    everywhere: bool = False,
    false_alarm_rate: float | None = None,
    allow: Collection[str] = (),
    fully_observed: bool = False,
    time_limit: float | None = None,
) -> Verdict:
    """Judge an agent's Q, V or policy against the exact answer, or a log against the dynamics.

    Give exactly one of `q`, `v`, `policy`, `transitions` and `markov`. A table or a policy may be
    a file, a mapping, an array, a tensor or a function.

    Args:
        model: A model, or the path of a spec.
        q: A table of action values, or a list with one for each of several runs.
        v: The same for state values.
        policy: A policy, which is judged by its exact regret.
        transitions: A log or a replay buffer.
        markov: Decide whether the spec's `observe` is a Markov state.
        of: Whose values the table should hold: "optimal", "epsilon-greedy=0.1", "soft=0.1" or
            any policy.
        tolerance: The absolute error to allow in an entry or a logged reward, or the regret.
        learning_rate: Allow for the noise of this step size.
        visits: How often each entry was updated, as a table or as one number.
        decay: The nth update of an entry had the step size `learning_rate / n ** decay`.
        max_episode_steps: The time limit in training, which sharpens the diagnosis.
        observation: The form in which a function takes states, as in `mdpc.make_env`.
        everywhere: Judge a policy by its worst state, and not from the start.
        false_alarm_rate: The chance with which a right log may fail.
        allow: The ids of deviations that a log makes on purpose.
        fully_observed, time_limit: As for `solve`. In a POMDP, a policy by observation or a
            controller is held to the best such policy.

    Returns:
        A verdict, which is true only if it passed.

    Example:
        >>> table = {"A": {"cash_out": 3, "invest": 5, "gamble": 3.6}, "B": {"collect": 5}}
        >>> verdict = mdpc.verify("specs/invest.mdp", q=table)
        >>> verdict.verdict, verdict.diagnoses[0].id
        ('fail', 'wrong-discount')
    """
    if sum(given is not None for given in (q, v, policy, transitions, markov or None)) != 1:
        raise SpecError("give exactly one of q, v, policy, transitions and markov")
    model = as_model(model).fully_observed(fully_observed)
    if model.is_continuous:
        from mdpc.verification.continuous import verify_continuous

        unfit = {"transitions": transitions, "markov": markov or None, "visits": visits}
        unfit |= {"learning_rate": learning_rate, "decay": decay, "everywhere": everywhere or None}
        unfit |= {"max_episode_steps": max_episode_steps, "false_alarm_rate": false_alarm_rate}
        unfit |= {"observation": None if observation == "vector" else observation}
        for name in (
            x for x, given in (unfit | {"allow": allow or None}).items() if given is not None
        ):
            model.require_finite(f"verifying with `{name}`")
        return verify_continuous(model, q, v, policy, of, tolerance)
    if transitions is None and (false_alarm_rate is not None or allow):
        raise SpecError("a false-alarm rate and `allow` are for transitions")
    if transitions is not None or markov:
        from mdpc.verification.markov import judge_markov
        from mdpc.verification.transitions.check import standards_of, verify_transitions

        if any(x is not None for x in (learning_rate, visits, decay)) or of != "optimal":
            raise SpecError("`of`, a learning rate and visits are for tables and policies")
        if markov:
            return judge_markov(model)
        return verify_transitions(
            model, transitions, standards_of(tolerance, false_alarm_rate, allow)
        )
    model.refuse_requirements("verifying values or a policy")
    goal = Goal.of(model, of, observation)
    if tolerance is not None:
        tolerance = between("the tolerance", tolerance, 0, float(np.finfo(float).max))
    if learning_rate is not None and between("the learning rate", learning_rate, 0, 1) == 0:
        raise SpecError("the learning rate must be above 0")
    if decay is not None and visits is None:
        raise SpecError("a step size that decays needs the visit counts too")
    training = Training(
        learning_rate=None if learning_rate is None else float(learning_rate),
        decay=None if decay is None else between("the decay", decay, 0, 1),
        time_limit=None
        if max_episode_steps is None
        else whole("max_episode_steps", max_episode_steps),
    )
    if policy is not None:
        if learning_rate is not None or visits is not None:
            raise SpecError(
                "a policy is judged by its exact value, which has no noise; give a tolerance"
            )
        if model.has_observe:
            from mdpc.pomdp.policies import as_controller, keyed_by_state
            from mdpc.verification.partial_observation import judge_by_observation

            if as_controller(policy) is not None or (model.hides_state and goal.is_optimal):
                if everywhere or not goal.is_optimal:
                    raise SpecError(
                        "by observation, a policy is judged from the start against the optimum"
                    )
                return judge_by_observation(model, policy, observation, tolerance or 0, time_limit)
            policy = keyed_by_state(model, policy)
        given = read_policy(model, policy, observation, one_step=True)
        return judge_policy(model, given, goal, tolerance or 0, everywhere=everywhere)
    if everywhere:
        raise SpecError("`everywhere` is for a policy; a table is always judged in every state")
    table, per_action = (v, False) if q is None else (q, True)
    is_hidden = goal.policy is None and model.hides_state
    if is_hidden:
        model, goal = model.fully_observed(), goal._replace(name=f"{goal.name} that sees the state")
    verdict = judge_table(model, table, per_action, goal, tolerance, training, visits, observation)
    return replace(verdict, notes=(*verdict.notes, _SEEING_THE_STATE)) if is_hidden else verdict
