"""The front end for PRISM: a model and its properties become a Model."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from mdpc.base.diagnostics import Diagnostic, SpecError, listing
from mdpc.base.files import PathLike, read_text
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.parametric import Parameter
from mdpc.base.numbers.rational_functions import Formula
from mdpc.explore.build import build_model
from mdpc.explore.emitters import Emitter
from mdpc.io.loading import PRISM, LoadRequest, front_end_of
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees
from mdpc.lang.prism.lower import PrismSpec
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.pctl import reductions
from mdpc.solvers.request import DEFAULT_TOLERANCE

if TYPE_CHECKING:
    from mdpc.pctl.answers import Answers

_WAYS_TO_ASK = (
    "give --property 'Pmax=? [ F \"goal\" ]', or --properties FILE --property NAME",
    "or give --discount or --horizon, to maximise the first reward structure",
)


def load(request: LoadRequest) -> Model:
    spec, settings = _compile(request), request.settings
    if not spec.properties and settings.discount is None and settings.horizon is None:
        raise SpecError(Diagnostic(f"{spec.source.name} needs a property", notes=_WAYS_TO_ASK))
    if spec.are_compound:
        from mdpc.pctl.compound import CompoundModel

        return CompoundModel(spec)
    return _build(spec)


def check_properties(
    path: PathLike,
    properties: PathLike | None,
    asked: str | int | None,
    settings: Mapping[str, object] | None = None,
    mode: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    relative: bool = True,
) -> "Answers":
    from mdpc.pctl.checker import ModelChecker

    if front_end_of(name := str(path)) not in (None, PRISM):
        raise SpecError(f"{name} is no PRISM model, so it takes no property")
    spec = _compile(LoadRequest(name, Settings(settings or {}), asked, properties), every=True)
    return ModelChecker(spec, mode, tolerance, relative).answers()


def _compile(request: LoadRequest, every: bool = False) -> PrismSpec:
    """With `every`, a file of several properties is taken whole."""
    source, file, asked = request.source(), None, None
    if request.properties is not None:
        file = read_source(str(request.properties), read_text(request.properties))
    if request.property is not None:
        asked = read_source("--property", str(request.property))
    with deep_recursion(source.name):
        return PrismSpec(source, file, asked, *request.settings[:3], every)


def _build(spec: PrismSpec, emitter: Emitter | None = None, also: Array | None = None) -> Model:
    """Explore a spec whose property is not compound. The other arguments are `build_model`'s."""
    with building_trees(), deep_recursion(spec.source.name):
        model = build_model(spec.program, emitter, also)
    warnings = [*spec.warnings, *reductions.deadlock_warnings(model, spec.deadlock)]
    model = model.replace(warnings=warnings, question=spec.question)
    if spec.is_pomdp:
        _check_actions(model, spec)
    if spec.query is None or spec.question is None:
        return model
    if spec.question.filter == "state" and len(model.start.graph.successor) > 1:
        raise reductions.several_starts(model, spec.query.node.span)
    return reductions.finished(model, spec.query)


def _check_actions(model: Model, spec: PrismSpec) -> None:
    """As in PRISM, states that look alike must offer the same actions, unless a path is decided."""
    from mdpc.model.aliasing import Observations, observation_text

    first: dict[str, int] = {}
    for state in Observations(model).examples.tolist():
        if model.available(state) not in ([spec.reached], [spec.failed]):
            other = first.setdefault(observation_text(model, state), state)
            if other != state:
                notes = tuple(
                    f"{model.states.name(x)} offers {listing(model.available(x))}"
                    for x in (other, state)
                )
                message = "two states with the same observation offer different actions"
                raise SpecError(Diagnostic(message, notes=notes))


def with_parameters(model: Model, names: Collection[str] | None) -> Model:
    """The same model, with those of its `double` constants as parameters that are named, or with
    all the open ones for None."""
    spec = model.origin
    assert isinstance(spec, PrismSpec)
    if not (values := spec.real_constants(names)):
        return model
    if spec.query is not None and spec.query.threshold is not None:
        message = "a yes-or-no property has no closed form; ask for its value with `=?`"
        raise SpecError(Diagnostic(message, spec.query.node.span))
    return at_parameters(spec, values).replace(warnings=model.warnings)


def at_parameters(
    spec: PrismSpec,
    values: Mapping[str, Number],
    emitter: Emitter | None = None,
    also: Array | None = None,
) -> Model:
    """Explore the model in which these constants are parameters with these values."""
    pairs = zip(values.items(), Formula.variables(len(values)), strict=True)
    given = {name: Parameter(name, value, variable) for (name, value), variable in pairs}
    with deep_recursion(spec.source.name):
        return _build(spec.variant(given), emitter, also)
