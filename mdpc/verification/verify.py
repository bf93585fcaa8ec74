"""`mdpc.verify`: reads what an agent produced, and has it judged."""

import os
from collections.abc import Collection
from fractions import Fraction
from typing import Any

import numpy as np

from mdpc.base.arguments import between, whole
from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.base.files import PathLike
from mdpc.io.layouts.arrays import Transposed
from mdpc.io.loading import as_model
from mdpc.io.policies import read_policy
from mdpc.model.model import Model
from mdpc.verification.values.answers import Answer
from mdpc.verification.values.goals import Goal
from mdpc.verification.values.grading import Grading
from mdpc.verification.values.judging_policies import judge_policy
from mdpc.verification.values.judging_tables import judge_table
from mdpc.verification.values.mistakes import TRANSPOSED
from mdpc.verification.values.tables import read_runs, read_visit_counts
from mdpc.verification.values.training import Training
from mdpc.verification.verdict import Diagnosis, Verdict


def verify(
    model: Model | PathLike,
    *,
    q: Any = None,
    v: Any = None,
    policy: Any = None,
    transitions: Any = None,
    markov: bool = False,
    of: Any = "optimal",
    tolerance: float | None = None,
    learning_rate: float | None = None,
    visits: Any = None,
    decay: float | None = None,
    max_episode_steps: int | None = None,
    observation: str | None = None,
    everywhere: bool = False,
    false_alarm_rate: float | None = None,
    allow: Collection[str] = (),
) -> Verdict:
    """Judge one of `q`, `v` and `policy`: a file, a mapping, an array, a tensor or a function.

    `of` says whose values they should be: "optimal", "epsilon-greedy=0.1", or any policy.
    `tolerance` is absolute. Noise is allowed for, given a `learning_rate`, a table of `visits`
    (whose nth has the step size `learning_rate / n ** decay`), or a list of several runs' tables.
    `max_episode_steps`, the time limit in training, sharpens the diagnosis. A function is given
    observations of the form `observation`. A policy is judged by its regret from the start or,
    with `everywhere`, from its worst state.

    Or hold `transitions`, a log or a replay buffer, to the model's dynamics, with a `tolerance` for
    rewards, a `false_alarm_rate` and ids to `allow`. Or decide whether `observe` is `markov`.
    """
    if sum(given is not None for given in (q, v, policy, transitions, markov or None)) != 1:
        raise SpecError("give exactly one of q, v, policy, transitions and markov")
    model = as_model(model)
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
    goal = goal_of(model, of, observation)
    training = _training(tolerance, learning_rate, visits, decay, max_episode_steps)
    if policy is not None:
        if learning_rate is not None or visits is not None:
            raise SpecError(
                "a policy is judged by its exact value, which has no noise; give a tolerance"
            )
        given = read_policy(model, policy, observation, one_step=True)
        return judge_policy(model, given, goal, training, everywhere=everywhere)
    if everywhere:
        raise SpecError("`everywhere` is for a policy; a table is always judged in every state")
    table, per_action = (v, False) if q is None else (q, True)
    try:
        return judge_table(graded(model, table, per_action, goal, training, visits, observation))
    except Transposed as error:
        if isinstance(visits, np.ndarray) and visits.shape == getattr(table, "shape", None):
            visits = np.moveaxis(visits, 0, -1)
        turned = graded(model, error.turned, per_action, goal, training, visits)
        return _transposed(error, judge_table(turned))


def graded(
    model: Model,
    table: Any,
    per_action: bool,
    goal: Goal,
    training: Training,
    visits: Any = None,
    observation: str | None = None,
) -> Grading:
    runs = read_runs(model, table, per_action, observation)
    for solution in goal.solutions(model):
        answer = Answer(solution, goal, per_action, runs.step)
        if visits is not None:
            training = training._replace(visits=read_visit_counts(answer, visits, observation))
        grading = Grading(answer, runs.submission(answer), training)
        is_sharp = (answer.doubt <= 0.1 * grading.allowance.floor)[answer.judged].all()
        if is_sharp and grading.acceptance.outcome != "inconclusive":
            return grading
    grading.acceptance = grading.accepted(is_last=True)
    return grading


def goal_of(model: Model, of: Any, observation: str | None = None) -> Goal:
    if of is None or (isinstance(of, str) and of == "optimal" and of not in model.policies):
        return Goal()
    is_soft = isinstance(of, str) and of.replace("_", "-").lower().startswith("epsilon-greedy")
    if is_soft and of not in model.policies and not os.path.exists(of):
        epsilon = _epsilon(of)
        return Goal(f"the ε-greedy policy with ε = {epsilon:g}", epsilon=epsilon)
    name = f"the policy {of}" if isinstance(of, str | os.PathLike) else "the given policy"
    return Goal(name, read_policy(model, of, observation))


def _epsilon(text: str) -> float:
    try:
        return between("ε", float(Fraction(text.partition("=")[2])), 0, 1)
    except (ValueError, ZeroDivisionError, OverflowError):
        note = "write it like `epsilon-greedy=0.1`"
        raise SpecError(Diagnostic(f"`{text}` needs an ε from 0 to 1", notes=(note,))) from None


def _training(tolerance: Any, rate: Any, visits: Any, decay: Any, time_limit: Any) -> Training:
    if rate is not None and between("the learning rate", rate, 0, 1) == 0:
        raise SpecError("the learning rate must be above 0")
    if decay is not None and visits is None:
        raise SpecError("a step size that decays needs the visit counts too")
    return Training(
        None if rate is None else float(rate),
        None,
        None if decay is None else between("the decay", decay, 0, 1),
        None if tolerance is None else between("the tolerance", tolerance, 0, np.finfo(float).max),
        None if time_limit is None else whole("max_episode_steps", time_limit),
    )


def _transposed(error: Transposed, turned: Verdict) -> Verdict:
    result = "passes" if turned.passed else f"is judged here: {turned.summary}"
    message = f"The actions are on the first axis. The transposed table {result}. {TRANSPOSED.fix}"
    diagnoses = (Diagnosis(TRANSPOSED.id, message), *turned.diagnoses)
    summary = error.diagnostics[0].message
    return Verdict(
        "fail", summary, turned.evidence, diagnoses, turned.notes, turned.max_error, turned.regret
    )
