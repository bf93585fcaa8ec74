"""A model's parameters, and the options that say which stay symbolic."""

from typing import Any

from mdpc.base.diagnostics import Diagnostic, SpecError, listing, suggest
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.parametric import Parameter
from mdpc.lang.mdp.lower import Spec
from mdpc.model.dynamics import Policy
from mdpc.model.model import Model

DISCOUNT_NAMES = ("gamma", "γ", "discount")


def parameters_of(model: Model) -> dict[str, tuple[Parameter, Interval]]:
    if not isinstance(model.origin, Spec):
        return {}
    names = model.origin.names
    return {
        name: names.parameters[name] for name in names.declared.nodes if name in names.parameters
    }


def read_names(model: Model, given: Any) -> list[str]:
    """From `"p,gamma"`, a sequence of names or symbols, or True for all that there are.

    A discount that is not a parameter goes by `gamma`, `γ` or `discount`.
    """
    known, discount = list(parameters_of(model)), model.objective.discount
    if given is True:
        given = known or ["gamma"]
    parts = given if isinstance(given, list | tuple | set | frozenset) else str(given).split(",")
    names = [
        str(part).strip() for part in (sorted(parts, key=str) if isinstance(parts, set) else parts)
    ]
    declared = model.origin.names.declared.nodes if isinstance(model.origin, Spec) else {}
    for at, name in enumerate(names):
        if name in known:
            continue
        if name in declared and declared[name].kind == "const":
            note = f"declare it as `param {name} = …`"
            message = f"`{name}` is a constant, so it cannot stay symbolic"
            raise SpecError(Diagnostic(message, declared[name].span, (note,)))
        if name not in DISCOUNT_NAMES:
            has = f"the parameters are {listing(known)}" if known else "the model has none"
            notes = *suggest(name, known), f"{has}; `discount` stands for the discount"
            raise SpecError(Diagnostic(f"there is no parameter `{name}`", notes=notes))
        if model.objective.is_per_step:
            raise SpecError("`average reward` has no discount; give one with --discount")
        if isinstance(discount, Parameter):
            names[at] = discount.name
    names = list(dict.fromkeys(names))
    if not names or len(set(names) - set(known)) > 1:
        raise SpecError("name each parameter once" if names else "name at least one parameter")
    return names


def read_symbolic_policy(model: Model, given: Any) -> str | Policy | list[Policy] | None:
    """A policy of the spec stays a name, since its weights may depend on parameters."""
    if given is None or (isinstance(given, str) and given in ("uniform", *model.policies)):
        return given
    from mdpc.io.policies import read_policy

    return read_policy(model, given)
