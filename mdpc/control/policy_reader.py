"""Reads a linear policy that a user gives as a matrix, a pair, a mapping or a JSON file."""

import json
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from mdpc.base.diagnostics import Diagnostic, SpecError, suggest
from mdpc.base.files import read_text
from mdpc.control import matrices
from mdpc.control.linear_quadratic import LinearPolicy, refuse
from mdpc.control.matrices import floats
from mdpc.control.system import System, read_number

if TYPE_CHECKING:
    pass

_POLICY_FORMS = (
    "a linear policy is the name of one in the spec, a matrix K, a pair (K, k), or a mapping or "
    '.json file with "K", and optionally "k" and "covariance"'
)


def read_linear_policy(system: System, given: object) -> LinearPolicy:
    policies, size, inputs = (
        system.checked.policies,
        len(system.checked.real_slots),
        len(system.arguments),
    )
    if isinstance(given, str | os.PathLike) and str(given).lower().endswith(".json"):
        try:
            given = json.loads(read_text(given))
        except json.JSONDecodeError as error:
            raise SpecError(f"{given} is not JSON: {error}") from None
    if isinstance(given, tuple) and len(given) == 2:
        given = dict(zip("Kk", given, strict=True))
    if callable(given) or (isinstance(given, str) and given == "uniform"):
        refuse("only a linear policy has an exact value", None, _POLICY_FORMS)
    if isinstance(given, str | os.PathLike):
        notes = (*suggest(str(given), policies), _POLICY_FORMS)
        raise SpecError(Diagnostic(f"there is no policy called `{given}`", notes=notes))
    parts = given if isinstance(given, Mapping) else {"K": given}
    shapes = {"K": (inputs, size), "k": (inputs,), "covariance": (inputs, inputs)}
    if not parts or not parts.keys() <= shapes.keys():
        raise SpecError(_POLICY_FORMS)
    found = {name: np.zeros(shape, object) for name, shape in shapes.items()}
    for name, part in parts.items():
        numbers, shape = np.array(part, object), shapes[name]
        if np.squeeze(numbers).shape != tuple(x for x in shape if x != 1):
            raise SpecError(f"{name} must have the shape {shape}, but has {numbers.shape}")
        found[name] = np.array(list(map(read_number, numbers.flat)), object).reshape(shape)
    noise = found["covariance"]
    if np.allclose(floats(noise), floats(noise.T), rtol=1e-12, atol=0):
        noise = np.where(np.tri(inputs, dtype=bool), noise, noise.T)
    if (noise != noise.T).any() or not matrices.is_semidefinite(noise):
        raise SpecError("the covariance must be symmetric and positive semidefinite")
    gain = np.column_stack([-found["K"], found["k"]])
    return LinearPolicy(gain, noise if (noise != 0).any() else None)
