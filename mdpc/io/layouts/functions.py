"""Tables from functions, which are called for every state that is not terminal."""

import inspect
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError
from mdpc.io.layouts.call_arguments import Arguments, call_all
from mdpc.io.layouts.entries import Entries, TableKind
from mdpc.io.layouts.mappings import Item, from_items
from mdpc.io.observations import Observer, SuccessorSpace
from mdpc.model.model import Model
from mdpc.model.states import BOOL_LABELS, StateSpace, Variable
from mdpc.model.time_expansion import StatesAtStep

_STEP_NAMES = ("step", "t")
_BUFFERS = (np.ndarray, list, dict)
_OBSERVATION_NAMES = ("obs", "observation")
_INDEX_NAMES = ("index", *_OBSERVATION_NAMES)


def from_function(
    model: Model,
    wanted: TableKind,
    source: str,
    function: Callable[..., object],
    observation: str | None,
) -> Entries:
    """Calls the function, with arguments chosen by the names of its parameters.

    A parameter named after a variable, or `step`, gets that. The others get the state and then the
    action. With `observation`, the state is given as an environment would show it.
    """
    if hasattr(function, "named_parameters"):
        function, observation = _on_tensors(function), observation or "one_hot"
    states = StatesAtStep(model.states, 0) if model.states.horizon else model.states
    variables = states.layout.variables
    horizon, required = model.horizon, _required_parameters(function)
    named = {v.name for v in variables}.intersection(required) if observation is None else set()
    step_name = next((n for n in _STEP_NAMES if horizon and n in required and n not in named), None)
    others = [name for name in required if name not in named and name != step_name]
    roles = ["state", "action"][: 1 + wanted.is_per_action]
    if named and len(named) == len(variables):
        roles = roles[1:]
    if len(others) > len(roles):
        hint = f"it may take ({', '.join(roles)}), the variables by name, and with a horizon `step`"
        raise SpecError(
            Diagnostic(f"{source} takes too many arguments: {', '.join(required)}", notes=(hint,))
        )
    role_of = dict(zip(others, roles, strict=False))
    state_name = next((name for name in others if role_of[name] == "state"), None)
    if state_name in _OBSERVATION_NAMES and model.has_observe:
        observation = observation or "index"
    is_timed = model.objective.horizon is not None and (
        step_name is not None or observation is not None
    )
    positions = np.flatnonzero(~model.graph.is_terminal())
    indices = model.states.indices[positions].tolist()
    unpacked = states.values(positions) if named else []
    # A time-expanded model has the step in its states.
    own_steps = model.states.layout.columns(model.states.words)[0].tolist()
    steps = range(horizon or 0) if is_timed else [None]

    def items(arguments: Arguments) -> Iterator[Item]:
        def call(given: dict[str, object]) -> object:
            result = arguments.call(function, map(given.__getitem__, required))
            # The function may reuse one buffer for its results.
            return result.copy() if isinstance(result, _BUFFERS) else result

        state_at = _state_argument(model, states, observation, state_name, arguments)
        actions = [arguments.make("action", name, n) for n, name in enumerate(model.actions)]
        for step, (row, position) in product(steps, enumerate(positions.tolist())):
            given = _variable_arguments(variables, unpacked[row], arguments) if named else {}
            given |= {step_name: own_steps[position] if step is None else step} if step_name else {}
            if state_name is not None:
                given[state_name] = state_at(position, step or 0)
            if "action" not in role_of.values():
                yield step, indices[row], call(given)
                continue
            numbers = model.action_of_choice[model.graph.choices(position)].tolist()
            yield step, indices[row], {n: call(given | {others[-1]: actions[n]}) for n in numbers}

    return from_items(model, wanted, source, call_all(source, items), are_indices=True)


def _required_parameters(function: Callable[..., object]) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return ["state"]
    positional = [p for p in parameters if p.kind <= p.VAR_POSITIONAL]
    required = [p.name for p in positional if p.default is p.empty and p.kind < p.VAR_POSITIONAL]
    return required or [p.name for p in positional[:1]]


def _state_argument(
    model: Model,
    states: StateSpace,
    observation: str | None,
    parameter: str | None,
    arguments: Arguments,
) -> Callable[[int, int], object]:
    """A function from a position and a step to the argument that stands for that state."""
    if observation is not None:
        return Observer(SuccessorSpace(model), observation).one_at_a_time()
    indices = states.indices.tolist()
    if parameter in _INDEX_NAMES:
        return lambda position, _: indices[position]
    keys = states.keys(np.arange(model.state_count))
    return lambda position, _: arguments.make("state", keys[position], indices[position])


def _variable_arguments(
    variables: tuple[Variable, ...], values: tuple[int, ...], arguments: Arguments
) -> dict[str, object]:
    def shown(variable: Variable, value: int) -> str | int:
        if variable.labels == BOOL_LABELS:
            return bool(value)
        return (
            value
            if variable.labels is None
            else arguments.make("state", variable.labels[value], value)
        )

    rest, given = iter(values), dict[str, object]()
    for variable in variables:
        own = [shown(variable, next(rest)) for _ in range(variable.length or 1)]
        given[variable.name] = own[0] if variable.length is None else own
    return given


def _on_tensors(network: Any) -> Callable[[object], object]:
    """A PyTorch module as a function of one observation."""
    import torch

    example = next(network.parameters(), torch.zeros(0))

    def call(observation: object) -> object:
        batch = torch.as_tensor(np.asarray([observation]), device=example.device)
        with torch.no_grad():
            return network(batch.to(example.dtype) if batch.ndim > 1 else batch)

    return call
