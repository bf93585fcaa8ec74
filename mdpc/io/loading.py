"""From a file or a text to a Model."""

import os
import re
import warnings
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from mdpc.base.diagnostics import SpecError, SpecWarning, in_source_order
from mdpc.base.files import PathLike, read_text
from mdpc.explore.build import build_model
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.parsing import building_trees
from mdpc.model.model import Model

if TYPE_CHECKING:
    from mdpc.lang.mdp.lower import Spec

PRISM_SUFFIXES = (".prism", ".pm", ".nm", ".sm")


def load(
    path: PathLike,
    settings: Mapping[str, Any] | None = None,
    *,
    discount: Any = None,
    horizon: Any = None,
    property: str | int | None = None,
    properties: PathLike | None = None,
) -> Model:
    """Compile a spec file. `settings` overrides its constants and parameters, as `--set` does.

    A PRISM model takes a `property`: its text, or its name or number in the file `properties`.
    The path may also be an `.npz`, or `gym:ID`, whose settings go to the environment.
    """
    name, given = str(path), Settings(settings or {}, discount, horizon)
    if not (name.startswith("gym:") or name.lower().endswith(".npz")):
        return _compile(name, read_text(path), given, property, properties)
    if property is not None or properties is not None:
        raise SpecError(f"{name} is no PRISM model, so it takes no property")
    from mdpc.io.importing import import_model

    found = import_model(name, given)
    return _compile(name, found, given, None, None) if isinstance(found, str) else found


def parse(
    text: str,
    settings: Mapping[str, Any] | None = None,
    *,
    discount: Any = None,
    horizon: Any = None,
    property: str | int | None = None,
    properties: PathLike | None = None,
) -> Model:
    """Compile the text of a spec or of a PRISM model."""
    return _compile(
        "<spec>", text, Settings(settings or {}, discount, horizon), property, properties
    )


def as_model(given: Model | PathLike) -> Model:
    if isinstance(given, Model):
        return given
    if not isinstance(given, str | os.PathLike):
        raise SpecError(f"expected a model or the path of one, not {type(given).__name__}")
    return load(given)


def build(spec: "Spec") -> Model:
    with building_trees(), spec.shallow():
        model = build_model(spec.program)
    return model.replace(origin=spec, warnings=in_source_order([*spec.warnings, *model.warnings]))


def _compile(
    name: str, text: str, settings: Settings, asked: str | int | None, properties: PathLike | None
) -> Model:
    source, has_property = read_source(name, text), asked is not None or properties is not None
    if has_property and name.lower().endswith(".mdp"):
        raise SpecError(f"{name} is an mdpc spec; only a PRISM model takes a property")
    if has_property or _is_prism(name.lower(), source.text):
        from mdpc.io.prism import compile_prism

        model = compile_prism(source, asked, properties, settings)
    else:
        from mdpc.lang.mdp import parser
        from mdpc.lang.mdp.lower import Spec

        with building_trees():
            model = build(Spec(parser.parse(source), settings))
            _check_policies(model)
    model = model.replace(recipe=partial(_compile, name, text, settings, asked, properties))
    for warning in model.warnings:
        warnings.warn(SpecWarning(warning), stacklevel=3)
    return model


def _is_prism(name: str, text: str) -> bool:
    if name.endswith((".mdp", *PRISM_SUFFIXES)):
        return name.endswith(PRISM_SUFFIXES)
    return "endmodule" in text and bool(re.search(r"(?m)^[^#\n]*\bendmodule\b", text))


def _check_policies(model: Model) -> None:
    errors = []
    for name in model.policies:
        try:
            model.named_policy(name)
        except SpecError as error:
            errors += error.diagnostics
    if errors:
        raise SpecError(*errors)
