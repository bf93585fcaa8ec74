"""Solves a model whose numbers are formulas, watching only what proves the result."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from mdpc.base import deadline
from mdpc.base.diagnostics import SpecError
from mdpc.base.numbers.derived import Number
from mdpc.model.dynamics import Dynamics, Policy
from mdpc.model.graph import first_marked
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers, Rounded, objects
from mdpc.native.kernels import Array
from mdpc.solvers.average.exact import best_long_run
from mdpc.solvers.bellman_operator import Terms
from mdpc.solvers.total.cycles import Names
from mdpc.solvers.total.reduction import Reduction
from mdpc.solvers.vectors import Exact
from mdpc.symbolic.forms import terms_of
from mdpc.symbolic.improvement import Improvement, Timed, best_choices
from mdpc.symbolic.probes import Probe, form_of, forms_of
from mdpc.symbolic.solved import Decisions, Gains, Solved


class Instance(NamedTuple):
    """The model at a probe, and the policy to evaluate, if any: one, or one per step.

    If the model holds states that are out of reach here, `narrow` is the same without them.
    """

    model: Model
    policy: Policy | Sequence[Policy] | None
    narrow: "Instance | None" = None


class Solver(Protocol):
    def solve(self) -> Solved:
        """At wherever the probe now is, within the cell in which the solver was made."""


def prepare(instance: Instance, probe: Probe, step: int) -> Solver:
    """A total that is undefined only out of reach does not make the model invalid."""
    if instance.narrow is None:
        return _prepare(instance, probe, step)
    narrow = _prepare(instance.narrow, probe, step)
    with suppress(SpecError):
        return _Either(_prepare(instance, probe, step), narrow)
    return narrow


class _Either(NamedTuple):
    wide: Solver
    narrow: Solver

    def solve(self) -> Solved:
        with suppress(SpecError):
            return self.wide.solve()
        return self.narrow.solve()


def _prepare(instance: Instance, probe: Probe, step: int) -> Solver:
    objective = instance.model.objective
    if objective.horizon is not None:
        return _Horizon(instance, probe, step)
    model, policy, _ = instance
    assert policy is None or isinstance(policy, Policy)
    if objective.is_per_step:
        return _Average(model, policy, probe)
    kind = _Total if probe.sign(1 - form_of(objective.discount)) == 0 else _Discounted
    return kind(model, policy, probe)


class _Discounted:
    def __init__(self, model: Model, policy: Policy | None, probe: Probe) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum = model, policy is None
        self._improvement = Improvement(terms_of(dynamics, model.objective.discount), probe, False)

    def solve(self) -> Solved:
        values, is_best, choices = self._improvement.optimum()
        return Solved(
            self._model, values, Decisions(is_best, choices) if self._is_optimum else None
        )


class _Total:
    def __init__(self, model: Model, policy: Policy | None, probe: Probe) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum, self._probe = model, policy is None, probe
        names = Names(model.states.name, lambda choice: str(model.action(choice)))
        own = names if policy is None else names._replace(choice=lambda _: None)
        self._reduction = reduction = Reduction(without_floats(dynamics), model.objective, own)
        reduction.refuse_undefined(model.graph, names)
        self._improvement = Improvement(terms_of(reduction.dynamics, 1), probe, reduction.may_loop)

    def solve(self) -> Solved:
        reduction, probe = self._reduction, self._probe
        reduced, _, policy = self._improvement.optimum()
        values = reduction.lift_values(Exact(reduced)).numbers
        if reduction.breaks_even:
            reduction.refuse_breaking_even(np.array([probe.sign(x) <= 0 for x in values]))
        if not self._is_optimum:
            return Solved(self._model, values, None, notes=reduction.infinite_loops)
        choices = reduction.lift(policy)

        def notes() -> list[str]:
            return reduction.infinite_loops() + reduction.kept_free_loops(lambda: choices)

        solved = Solved(self._model, values, None, notes=notes)
        solved.decisions = Decisions(best_choices(solved.backup, probe), choices)
        return solved


class _Average:
    def __init__(self, model: Model, policy: Policy | None, probe: Probe) -> None:
        dynamics = model.dynamics.under(policy)
        self._model, self._is_optimum, self._probe = model, policy is None, probe
        self._terms = Terms.exact(dynamics, 1)
        self._policy = dynamics.graph.first_choice[:-1].astype(int)
        self._policy[dynamics.graph.is_terminal()] = -1

    def solve(self) -> Solved:
        watched = list(self._probe.watched)
        self._policy = best_long_run(self._terms, self._policy, Timed()).policy
        # Only the last round, which finds nothing better, proves anything.
        self._probe.watched = watched
        gain, bias, policy = best_long_run(self._terms, self._policy, Timed())
        solved = Gains(self._model, forms_of(gain), None)
        solved.bias = forms_of(bias)
        if self._is_optimum:
            solved.decisions = Decisions(solved.as_solution(self._probe).is_best, policy)
        return solved


class _Horizon:
    def __init__(self, instance: Instance, probe: Probe, step: int) -> None:
        (model, policy, _), self._probe = instance, probe
        assert model.objective.horizon is not None
        self._model, self._steps = model, range(step, model.objective.horizon)
        self._is_optimum, self._varies = policy is None, isinstance(policy, list)
        policies = [policy] if policy is None or isinstance(policy, Policy) else policy
        self._terms = [
            terms_of(model.dynamics.under(x), model.objective.discount) for x in policies
        ]

    def solve(self) -> Solved:
        model, final = self._model, self._model.final_reward
        values = later = forms_of(final.exact) if final else np.zeros(model.state_count, object)
        marks = [np.zeros(model.graph.choice_count, bool)] * (not self._steps)
        for step in reversed(self._steps):
            deadline.check()
            terms, later = self._terms[step * self._varies], values
            q, graph = terms.backup(later), terms.graph
            values = objects(self._largest(q[graph.choices(s)]) for s in range(graph.state_count))
            marks.append(np.array([self._probe.sign(x) == 0 for x in values[graph.owners()] - q]))
            if not self._varies and (values == later).all():
                break
        choices = first_marked(marks[-1], model.graph.first_choice) if self._is_optimum else None
        decisions = None if choices is None else Decisions(marks[-1], choices, tuple(marks[:-1]))
        return Solved(model, values, decisions, later)

    def _largest(self, forms: Array) -> Number:
        peek = self._probe.peek
        return reduce(lambda x, y: y if peek(y - x) > 0 else x, forms) if len(forms) else 0


def without_floats(dynamics: Dynamics) -> Dynamics:
    """With bounds so wide that every sign is asked of the exact numbers."""

    def unknown(numbers: Numbers) -> Numbers:
        size = numbers.size
        rounded = Rounded(np.zeros(size), 0.0, np.full(size, np.inf))
        return Numbers(size, numbers.exact.__getitem__, lambda: rounded, numbers.is_rational)

    return Dynamics(dynamics.graph, unknown(dynamics.probability), unknown(dynamics.reward))
