"""Policies to follow in a spec with real variables: linear ones, the spec's own, and functions."""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError
from mdpc.control.codegen import Routine
from mdpc.control.linear_quadratic import LinearPolicy
from mdpc.control.matrices import floats
from mdpc.control.policy_reader import read_linear_policy
from mdpc.control.solution import ControlSolution
from mdpc.control.system import System, system_of
from mdpc.lang.ir import statements as ir
from mdpc.lang.ir.expressions import TRUE, Const, Local
from mdpc.model.model import Model
from mdpc.native.kernels import Array

# From rows of states, the step and a generator to rows of actions.
Behaviour: TypeAlias = Callable[[Array, int, np.random.Generator], Array]


def behaviour(model: Model, policy: object) -> tuple[Behaviour, ControlSolution | LimitError]:
    """How to act, and the policy's exact values or why there are none."""
    system = system_of(model)
    name = policy if isinstance(policy, str) else None
    if policy is None or (name == "optimal" and name not in system.checked.policies):
        optimum = ControlSolution(model)
        return follow(optimum), optimum
    solution: ControlSolution | LimitError
    try:
        solution = ControlSolution(model, policy)
    except LimitError as error:
        solution = error
    if name and name in system.checked.policies:
        return follow(solution) if isinstance(solution, ControlSolution) else _named(
            system, name
        ), solution
    if name == "uniform":
        return lambda states, _, generator: _uniform(system, states, generator), solution
    if callable(policy):
        return of_function(system, policy), solution
    given = read_linear_policy(system, policy)
    if len(system.choices) > 1:
        raise SpecError("a linear policy cannot choose among discrete actions")
    return _linear(system, lambda _: given), solution


def follow(solution: ControlSolution) -> Behaviour:
    return _linear(solution.system, lambda step: solution.backup_at(step).policy)


def _linear(system: System, policy_at: Callable[[int], LinearPolicy]) -> Behaviour:
    @lru_cache(1)
    def in_floats(step: int) -> tuple[Array, Array | None]:
        gain, covariance = policy_at(step)
        return floats(gain), None if covariance is None else floats(covariance)

    def act(states: Array, step: int, generator: np.random.Generator) -> Array:
        gain, covariance = in_floats(step if system.objective.horizon else 0)
        reals = states[:, list(system.checked.real_slots)] @ gain[:, :-1].T + gain[:, -1]
        if covariance is not None and len(gain):
            reals += generator.multivariate_normal(np.zeros(len(gain)), covariance, len(states))
        return np.column_stack([np.zeros(len(states)), np.clip(reals, system.low, system.high)])

    return act


def _uniform(system: System, states: Array, generator: np.random.Generator) -> Array:
    for argument, width in zip(system.arguments, system.high - system.low, strict=True):
        if np.isinf(width):
            message = f"`{argument.name}` has no bounds, so it cannot be drawn uniformly"
            raise SpecError(Diagnostic(message, argument.domain.span))
    masks = system.masks(states)
    choices = (masks * (1 + generator.random(masks.shape))).argmax(axis=1)
    reals = generator.uniform(system.low, system.high, (len(states), len(system.low)))
    return np.column_stack([choices, reals])


def _is_forced(system: System, state: Array) -> bool:
    """Whether a state has only one action, so that a policy needs no line for it."""
    offered = np.flatnonzero(system.masks(state))
    return len(offered) < 2 and not any(system.choices[at].places for at in offered)


def _named(system: System, name: str) -> Behaviour:
    policy, picked = system.checked.policies[name], Local(~system.checked.register_count, False)
    rules = [(x.condition, (ir.Assign(picked, x.choice),)) for x in policy.rules]
    routine = Routine(
        system.slots, (ir.Cases((*rules, (TRUE, (ir.Assign(picked, Const(())),)))),), [picked]
    )

    def act(states: Array, _: int, generator: np.random.Generator) -> Array:
        rows = np.zeros((len(states), 1 + len(system.arguments)))
        for at, (choice,) in enumerate(routine.each(generator, states)):
            state = states[at : at + 1]
            if choice == () and not _is_forced(system, state):
                message = (
                    f"no line of this policy applies in {system.state_name(state[0].tolist())}"
                )
                raise SpecError(Diagnostic(message, policy.span))
            if not choice:
                rows[at] = _uniform(system, state, generator)[0]
            else:
                rows[at] = system.action_row(
                    choice(generator, None) if callable(choice) else choice
                )
        rows[:, 1:] = np.clip(rows[:, 1:], system.low, system.high)
        return rows

    return act


def call(function: Callable[..., object], *arrays: Array) -> object:
    """A user's function on one observation, and for Q an action. A torch module gets tensors."""
    torch = sys.modules.get("torch")
    if torch and isinstance(function, torch.nn.Module):
        with torch.no_grad():
            result = function(
                *(torch.as_tensor(x, dtype=torch.get_default_dtype()) for x in arrays)
            )
    else:
        result = function(*(x.copy() for x in arrays))
    return result.detach().cpu().numpy() if torch and isinstance(result, torch.Tensor) else result


def of_function(system: System, function: Callable[..., object]) -> Behaviour:
    def act(states: Array, _: int, generator: np.random.Generator) -> Array:
        seen = system.observe.on_rows(generator, states)
        return np.vstack([system.action_rows(call(function, x), 1) for x in seen])

    return act
