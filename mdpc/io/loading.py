"""From a file or a text to a Model, through the table of front ends.

To read another format, write a module with a function `load(request: LoadRequest) -> Model`, and
add a line to `FRONT_ENDS`. `mdpc.load`, every command, sweeps and the help text then know it.
"""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from mdpc.base.diagnostics import (
    LimitError,
    MdpcError,
    Source,
    SpecError,
    SpecWarning,
    in_source_order,
)
from mdpc.base.files import PathLike, read_text
from mdpc.explore.build import build_model
from mdpc.explore.faults import PastTheHorizon
from mdpc.explore.search import giving_up_after
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees
from mdpc.model.model import Model

if TYPE_CHECKING:
    from mdpc.lang.mdp.spec import Spec

# A time-expanded model may have so many states, or grow so much, for those that no episode reaches.
_FEW_PAIRS, _MOST_GROWTH = 100_000, 3
# Past this, finding out whether a fault matters must not delay its report for long.
_LONG_HORIZON = 10_000


class LoadRequest(NamedTuple):
    """The arguments of `load`. `text` is the content, if it has been read or has no file."""

    name: str
    settings: Settings
    property: str | int | None = None
    properties: PathLike | None = None
    text: str | None = None

    def has_property(self) -> bool:
        return self.property is not None or self.properties is not None

    def source(self) -> Source:
        return read_source(self.name, read_text(self.name) if self.text is None else self.text)


class FrontEnd(NamedTuple):
    """A way to get a model, chosen by a path's suffix or, if it names no file, by its prefix.

    `label` names it in help. `load` leaves its warnings in `Model.warnings`, and raises none.
    """

    label: str
    load: Callable[[LoadRequest], Model]
    suffixes: tuple[str, ...] = ()
    prefix: str | None = None
    takes_property: bool = False


def load(
    path: PathLike,
    settings: Mapping[str, object] | None = None,
    *,
    discount: object = None,
    horizon: object = None,
    entropy: object = None,
    property: str | int | None = None,
    properties: PathLike | None = None,
) -> Model:
    """Read a model, and explore its reachable states.

    Args:
        path: A `.mdp` spec, a PRISM model, a `.pomdp`, `.csv` or `.npz` file, or `gym:ID`.
        settings: New values for constants and parameters, as `--set` gives them, or as NumPy or
            pandas objects. For `gym:ID`, they are the environment's arguments.
        discount: Overrides the model's discount.
        horizon: Overrides the model's horizon.
        entropy: Overrides the weight α of entropy in the soft Bellman equation; 0 is none.
        property: For a PRISM model, a property's text, or its name or number in `properties`.
        properties: The path of a PRISM properties file.

    Returns:
        The model. Its `warnings` are also raised, as `SpecWarning`.

    Example:
        >>> mdpc.load("specs/invest.mdp", discount=0.5).discount
        0.5
    """
    given = Settings(dict(settings or {}), discount, horizon, entropy)
    return _load(LoadRequest(str(path), given, property, properties))


def parse(
    text: str,
    settings: Mapping[str, object] | None = None,
    *,
    discount: object = None,
    horizon: object = None,
    entropy: object = None,
    property: str | int | None = None,
    properties: PathLike | None = None,
) -> Model:
    """Compile the text of a spec or of a PRISM model, and explore its reachable states.

    Args:
        text: The source. It is PRISM if it has an `endmodule`, or if a property is given.
            Its data files are read from the current folder.
        settings, discount, horizon, entropy, property, properties: As for `load`.

    Returns:
        The model.

    Example:
        >>> mdpc.parse(open("specs/invest.mdp").read()).state_count
        2
    """
    given = Settings(dict(settings or {}), discount, horizon, entropy)
    return _load(LoadRequest("<spec>", given, property, properties, text))


def as_model(given: Model | PathLike) -> Model:
    if isinstance(given, Model):
        return given
    if not isinstance(given, str | os.PathLike):
        raise SpecError(f"expected a model or the path of one, not {type(given).__name__}")
    return load(given)


def with_entropy(model: Model, entropy: object) -> Model:
    """The model as if it had been loaded with this `entropy`. None leaves it as it is."""
    if entropy is None:
        return model
    from mdpc.io.options import read_temperature
    from mdpc.lang.mdp.spec import Spec

    origin = model.origin
    if isinstance(origin, Spec):
        origin = origin.variant(origin.settings._replace(entropy=entropy))
        objective = model.objective.with_entropy(origin.program.objective.entropy)
    else:
        objective = model.objective.with_entropy(read_temperature(entropy))
    if model.question is not None:
        objective.refuse_entropy("a PRISM property")
    return model.replace(objective=objective, origin=origin)


def build(spec: "Spec") -> Model:
    """Explore a spec that has been compiled already.

    If it fails only in states that no episode can act in, its time-expanded model leaves them out.
    """
    from mdpc.lang.mdp.spec import Spec

    if span := spec.checked.real_span:
        from mdpc.model.continuous import ContinuousModel

        objective = spec.checked.objective
        continuous = ContinuousModel(span, objective=objective, origin=spec, warnings=spec.warnings)
        if spec.checked.requirements:
            continuous.require_finite("`require`")
        return continuous
    with building_trees(), deep_recursion(spec.source.name):
        try:
            model = build_model(spec.program)
            if spec.program.objective.horizon is not None:
                _check_policies(model, PastTheHorizon)
        except PastTheHorizon as doubtful:
            is_long = spec.program.objective.stage_count > _LONG_HORIZON
            spec = Spec.compile(spec.source, spec.settings, spec.data, has_step=True)
            try:
                with giving_up_after(_FEW_PAIRS * 10 if is_long else None):
                    model = build_model(spec.program)
            except LimitError:
                raise doubtful from None
        if spec.program.layout.has_step:
            model = _at_every_step(model, spec)
    return model.replace(warnings=in_source_order([*spec.warnings, *model.warnings]))


def _at_every_step(model: Model, spec: "Spec") -> Model:
    """Give every state a value at every step, as any horizon does, if that is sound and cheap."""
    from mdpc.model.time_expansion import other_steps

    most = max(_FEW_PAIRS, _MOST_GROWTH * model.state_count)
    if (others := other_steps(model.states, most)) is not None and len(others):
        with suppress(MdpcError), giving_up_after(most):
            whole = build_model(spec.program, also=others)
            _check_policies(whole, SpecError)
            _ = spec.program.observation and whole.law.observed
            return whole
    return model


def _check_policies(model: Model, kind: type[SpecError]) -> None:
    """Raise all the errors of this kind in the named policies."""
    errors = []
    for name in model.policies:
        try:
            model.named_policy(name)
        except SpecError as error:
            errors += error.diagnostics * isinstance(error, kind)
    if errors:
        raise kind(*errors)


def front_end_of(name: str) -> FrontEnd | None:
    """The front end that a path selects; None if only the file's content can tell."""
    by_prefix = (x for x in FRONT_ENDS if x.prefix and name.startswith(x.prefix))
    by_suffix = (x for x in FRONT_ENDS if name.lower().endswith(x.suffixes))
    return next(by_prefix, None) or next(by_suffix, None)


def readable_formats() -> str:
    """For help: "a .mdp, PRISM, .pomdp, .csv or .npz file, or gym:ID"."""
    *files, last = (x.label for x in FRONT_ENDS if x.suffixes)
    others = [x.label for x in FRONT_ENDS if not x.suffixes]
    return ", or ".join([f"a {', '.join(files)} or {last} file", *others])


def _load(request: LoadRequest) -> Model:
    if (front_end := front_end_of(request.name)) is None:
        if request.text is None:
            request = request._replace(text=read_text(request.name))
        front_end = PRISM if request.has_property() or _has_module(request.source().text) else SPEC
    if request.has_property() and not front_end.takes_property:
        if front_end is SPEC:
            raise SpecError(f"{request.name} is an mdpc spec; only a PRISM model takes a property")
        raise SpecError(f"{request.name} is no PRISM model, so it takes no property")
    model = with_entropy(front_end.load(request), request.settings.entropy)
    for warning in model.warnings:
        warnings.warn(SpecWarning(warning), stacklevel=3)
    return model


def _has_module(text: str) -> bool:
    return "endmodule" in text and bool(re.search(r"(?m)^[^#\n]*\bendmodule\b", text))


def _load_spec(request: LoadRequest) -> Model:
    from mdpc.io.data.files import DataFiles
    from mdpc.lang.mdp.spec import Spec

    with building_trees():
        data = DataFiles(os.path.dirname(request.name))
        model = build(Spec.compile(request.source(), request.settings, data))
        _check_policies(model, SpecError)
    return model


def _load_archive(request: LoadRequest) -> Model:
    from mdpc.io.archive import read_archive

    name, (values, discount, horizon) = request.name, request.settings[:3]
    # `from_arrays` would raise its warnings ahead of `load`.
    with warnings.catch_warnings(action="ignore", category=SpecWarning):
        found = read_archive(name, discount, horizon)
    if isinstance(found, str):
        return _load_spec(request._replace(text=found))
    if values:
        raise SpecError(f"{name} holds only numbers, so it has no `{next(iter(values))}` to set")
    return found


def _load_gym(request: LoadRequest) -> Model:
    from mdpc.io.gym import import_environment, make_environment

    values, discount, horizon = request.settings[:3]
    env = make_environment(request.name.removeprefix("gym:"), values)
    return import_environment(env, discount, horizon)


def _lazy(module: str) -> Callable[[LoadRequest], Model]:
    """The `load` of a module of this package, which is imported only when it is needed."""
    return lambda request: import_module(f"mdpc.io.{module}").load(request)


SPEC = FrontEnd(".mdp", _load_spec, (".mdp",))
PRISM = FrontEnd("PRISM", _lazy("prism"), (".prism", ".pm", ".nm", ".sm"), takes_property=True)
FRONT_ENDS = (
    SPEC,
    PRISM,
    FrontEnd(".pomdp", _lazy("cassandra"), (".pomdp",)),
    FrontEnd(".csv", _lazy("data.transition_table"), (".csv",)),
    FrontEnd(".npz", _load_archive, (".npz",)),
    FrontEnd("gym:ID", _load_gym, prefix="gym:"),
)
