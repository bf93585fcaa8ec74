"""A policy from its name, or from any of the forms that an agent's table takes."""

import os
import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, SpecWarning, listing
from mdpc.io.agent_tables import read_entries
from mdpc.io.floats import ImportedFloats, ProbabilityRows, epsilon_of, is_negative_residue
from mdpc.io.keys import NO_ACTION
from mdpc.io.layouts.entries import POLICY, Entries, describe
from mdpc.io.options import read_temperature
from mdpc.model.dynamics import Policy
from mdpc.model.graph import offsets
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.solvers.request import check_stepwise
from mdpc.solvers.solution import PolicyTable, Solution
from mdpc.solvers.solve import solve_model


def read_policy(
    model: Model, given: object, observation: str | None = None, *, one_step: bool = False
) -> Policy | list[Policy]:
    """Reads a name, or any layout that gives an action or a probability for each action.

    A policy that depends on the step comes back as a list, with one for each step. A state with one
    action needs no entry, and entries for terminal states are ignored. With `one_step`, a table of
    a single step is accepted too, and the optimal policy fills in the others.
    """
    if isinstance(given, Policy):
        return given
    if isinstance(given, list) and given and all(isinstance(x, Policy) for x in given):
        return list(given)
    if asks_for_a_solve(model.policies, given):
        return policy_to_follow(model, given)[0]
    if isinstance(given, str) and _is_a_name(model, given):
        return model.named_policy(given)
    if isinstance(given, PolicyTable) and given.solution.whole and given.solution.step == 0:
        given = given.solution
    if isinstance(given, Solution) and given.whole and given.whole.model is model:
        given = given.whole
    if isinstance(given, PolicyTable) and _begins_the_horizon(model, given.solution):
        given = given.solution
    if isinstance(given, Solution) and given.model is model:
        return given.as_policy()
    if isinstance(given, Solution):
        given = (
            [step.policy for step in given.current.every_step()]
            if given.step is not None
            else given.policy
        )
    entries = read_entries(model, POLICY, given, observation)
    acts = ~model.graph.is_terminal()[entries.positions] & (entries.actions != NO_ACTION)
    acts &= ~is_negative_residue(entries.values, entries.epsilon)
    entries = entries.take(acts)
    source = str(given) if isinstance(given, str | os.PathLike) else "the policy"
    choices = model.find_choices(entries.positions, entries.actions)
    _check_weights(model, entries, choices)
    # NaN marks an unavailable action in the arrays that mdpc itself returns.
    kept = (choices >= 0) & (entries.values != 0)
    entries, choices, notices = entries.take(kept), choices[kept], list[Diagnostic]()
    policy: Policy | list[Policy]
    if entries.steps is None:
        policy = _stationary_policy(model, entries, choices, source, None, notices)
    elif one_step and len(only := np.unique(entries.steps).tolist()) == 1:
        policy = [
            x.evaluated or Policy.deterministic(x.choices) for x in solve_model(model).each_step()
        ]
        policy[only[0]] = _stationary_policy(model, entries, choices, source, only[0], notices)
        message = (
            f"{source} has only step {only[0]}, so the others are taken to be played optimally"
        )
        notices[:0] = [Diagnostic(message, severity="note")] * (len(policy) > 1)
    else:
        order = np.argsort(entries.steps, kind="stable")
        steps, policy = entries.steps[order], []
        for step in range(model.objective.horizon or 0):
            own = order[slice(*np.searchsorted(steps, [step, step + 1]))]
            policy.append(
                _stationary_policy(model, entries.at(own), choices[own], source, step, notices)
            )
    for notice in notices[:1]:
        warnings.warn(SpecWarning(notice), stacklevel=3)
    return policy


def asks_for_a_solve(own_names: Collection[str], given: object) -> bool:
    """Whether this names a policy that a solver must find, and not one that the spec defines."""
    if not isinstance(given, str) or given in own_names:
        return False
    return given == "optimal" or given.startswith(("epsilon-greedy=", "soft="))


def policy_to_follow(model: Model, given: object) -> tuple[Policy | list[Policy], Solution | None]:
    """As `read_policy`, with the policy's solution if finding the policy took a solve."""
    if not asks_for_a_solve(model.policies, given):
        return read_policy(model, given), None
    from mdpc.solvers.epsilon_greedy import epsilon_greedy_fixed_point

    check_stepwise(model)
    name, _, number = str(given).partition("=")
    if name == "soft":
        soft = model.objective.with_entropy(read_temperature(number))
        return solve_model(model.replace(objective=soft, question=None)).as_policy(), None
    solution = (
        solve_model(model) if given == "optimal" else epsilon_greedy_fixed_point(model, number)
    )
    return solution.as_policy(), solution


def _begins_the_horizon(model: Model, solution: Solution) -> bool:
    return solution.step == 0 and solution.model.objective.horizon == model.objective.horizon


def _is_a_name(model: Model, text: str) -> bool:
    return text in ("uniform", *model.policies) or (
        text.isidentifier() and not os.path.exists(Path(text))
    )


def _check_weights(model: Model, entries: Entries, choices: Array) -> None:
    weights = entries.values.astype(float)
    is_wrong = np.where(choices >= 0, ~((weights >= 0) & (weights < 1.5)), np.abs(weights) > 0)
    for at in np.flatnonzero(is_wrong)[:1].tolist():
        position, action = entries.positions[at], model.actions[entries.actions[at]]
        state = describe(model, None if entries.steps is None else entries.steps[at], position)
        if choices[at] >= 0:
            problem = f"{weights[at]:g} is not a probability, for the action {action} in {state}"
            raise SpecError(f"{entries.where(at)}: {problem}")
        message = f"{entries.where(at)} picks `{action}` in {state}, where it is not available"
        note = f"its actions are {listing(model.available(position))}"
        raise SpecError(Diagnostic(message, notes=(note,)))


def _stationary_policy(
    model: Model,
    entries: Entries,
    choices: Array,
    source: str,
    step: int | None,
    notices: list[Diagnostic],
) -> Policy:
    graph = model.graph
    options = np.diff(graph.first_choice)
    counts = np.bincount(entries.positions, minlength=graph.state_count)
    if len(missing := np.flatnonzero((counts == 0) & (options > 1))):
        state = describe(model, step, missing[model.states.indices[missing].argmin()])
        more = f", nor for {len(missing) - 1:,} more" if len(missing) > 1 else ""
        hint = "it needs every step, as `mdpc solve --all --format csv` writes them"
        notes = (hint,) if step is not None and not len(choices) else ()
        raise SpecError(Diagnostic(f"{source} has no action for {state}{more}", notes=notes))
    forced = graph.first_choice[:-1][(counts == 0) & (options == 1)]
    choices = np.concatenate([choices, forced])
    order = np.argsort(choices, kind="stable")
    weights = np.concatenate([entries.values, np.ones(len(forced))])[order]
    counts, acting = np.maximum(counts, options > 0), np.flatnonzero(options)
    if len(choices) == len(acting) and (weights == 1).all():
        choice_of_state = np.full(graph.state_count, -1)
        choice_of_state[acting] = choices[order]
        return Policy.deterministic(choice_of_state)
    rows = ProbabilityRows.of(
        offsets(counts[acting]), ImportedFloats.of(weights)._replace(epsilon=entries.epsilon)
    )
    if (
        weights.dtype != object
        and entries.epsilon == epsilon_of(weights.dtype)
        and len(rows.unbalanced())
    ):
        # Text does not say that its numbers were float32.
        narrow = ProbabilityRows.of(rows.first, ImportedFloats.of(weights.astype(np.float32)))
        rows = rows if len(narrow.unbalanced()) or not narrow.floats.values.all() else narrow
    probability, own = rows.probabilities(
        lambda row: f"{source} in {describe(model, step, acting[row])}"
    )
    notices += own
    return Policy(offsets(counts), choices[order], probability)
