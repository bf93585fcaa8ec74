"""A model as a function of some of its parameters, and the options that say which."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from flint import fmpq

from mdpc.base.diagnostics import Diagnostic, LimitError, SpecError, listing, suggest
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.parametric import Parameter, current_value
from mdpc.base.numbers.reals import Real
from mdpc.explore.build import build_model
from mdpc.explore.emitters import Emitter
from mdpc.lang.mdp.settings import Given
from mdpc.lang.mdp.spec import Spec
from mdpc.lang.mdp.syntax import ConstDecl, ExpectDecl, PolicyDecl, SyntaxTree
from mdpc.lang.nesting import deep_recursion
from mdpc.model.dynamics import Policy
from mdpc.model.graph import entries_of_rows, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.pomdp.controller import Controller, named_chain
from mdpc.render.captions import DISCOUNT_NAMES
from mdpc.symbolic.sign_oracle import NotRational, Traced

PolicyOrName = str | Policy | list[Policy] | Controller | None


def _split(given: object) -> list[str]:
    parts = given if isinstance(given, list | tuple | set | frozenset) else str(given).split(",")
    return [
        str(part).strip() for part in (sorted(parts, key=str) if isinstance(parts, set) else parts)
    ]


def with_named_constants(model: Model, given: object) -> Model:
    """A PRISM model declares no parameters, so its `double` constants that are named become so."""
    if model.origin is None or isinstance(model.origin, Spec):
        return model
    from mdpc.io.prism import with_parameters

    return with_parameters(model, None if given is True else _split(given))


def read_names(model: Model, given: object) -> list[str]:
    """The parameters to keep symbolic, from `"p,gamma"`, a sequence of names or symbols, or True
    for all.

    A discount that is not a parameter goes by `gamma`, `γ` or `discount`.
    """
    known, discount = list(model.parameters), model.objective.discount
    if given is True:
        given = known or ["gamma"]
    names = _split(given)
    constants = model.origin.tree.find(ConstDecl) if isinstance(model.origin, Spec) else []
    declared = {node.name.text: node for node in constants}
    for at, name in enumerate(names):
        if name in known:
            continue
        if name in declared:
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


def read_symbolic_policy(model: Model, given: object) -> PolicyOrName:
    """A policy of the spec stays a name, since its weights may depend on parameters."""
    if given is None or (isinstance(given, str) and given in ("uniform", *model.policies)):
        return given
    from mdpc.pomdp.policies import as_controller, read_memoryless

    controller = as_controller(given) if model.has_observe else given
    return controller if isinstance(controller, Controller) else read_memoryless(model, given)


class Renumbering(NamedTuple):
    """The position of each state and each choice of one model in another, or -1."""

    states: Array
    choices: Array

    @classmethod
    def between(cls, model: Model, other: Model) -> "Renumbering":
        if model.states is other.states:
            return cls(np.arange(model.state_count), np.arange(model.graph.choice_count))
        known = {tuple(words): at for at, words in enumerate(other.states.expanded.words.tolist())}
        states = np.array(
            [known.get(tuple(words), -1) for words in model.states.expanded.words.tolist()]
        )
        numbers = {action: number for number, action in enumerate(other.actions)}
        actions = np.array([numbers.get(action, -1) for action in model.actions], int)
        owners = states[model.graph.owners()]
        choices = other.find_choices(owners, actions[model.action_of_choice])
        return cls(states, np.where(owners < 0, -1, choices))


class Instantiation(NamedTuple):
    """The model at some parameter values, with the policy to evaluate, if any: one, or one per
    step.

    If the model holds states that these values cannot reach, `reachable` is the same without them.
    """

    model: Model
    policy: Policy | Sequence[Policy] | None
    reachable: "Instantiation | None" = None


class ParametricModel:
    """The family of models that a spec gives as the parameters `names` range over their `box`.

    `policy` is a name in the spec, one Policy, one per step, or None for the optimum. `kept` lists
    packed states that every instantiation should hold, even where they are unreachable.
    """

    def __init__(
        self, model: Model, names: Sequence[str], policy: PolicyOrName, kept: Array
    ) -> None:
        self.model, self.names, self._policy, self._kept = model, names, policy, kept
        self._known = model.parameters
        discount = model.objective.discount, Interval(0, 1, True, True)
        pairs = [self._known.get(name, discount) for name in names]
        self.current = [current_value(value) for value, _ in pairs]
        self.box = [interval for _, interval in pairs]
        if any(isinstance(x, Real) for interval in self.box for x in interval[:2]):
            raise NotRational("an end of an interval is irrational")
        if policy is None and model.has_observe and not model.is_fully_observed:
            self._refuse_hidden_state()

    def _refuse_hidden_state(self) -> None:
        """An observation may be Markov by coincidence, so an odd point nearby is tested too."""
        what = "a closed form of the optimum, or a claim for all values of a parameter,"
        self.model.refuse_hidden_state(what)
        if not self._known.keys().isdisjoint(self.names):
            steps = [fmpq(1, 99_991 + 2 * n) for n in range(len(self.box))]
            places = zip(self.current, self.box, steps, strict=True)
            nearby = [x + step if x + step < box.high else x - step for x, box, step in places]
            self._builder(nearby)(None).refuse_hidden_state(what)

    def at(self, values: Sequence[Number]) -> Instantiation:
        """Compiles the model at these values, which may be traced; SpecError if it is invalid."""
        if self._known.keys().isdisjoint(self.names):
            return self._instance(self.model, values)
        build = self._builder(values)
        reachable = self._instance(build(None), values)
        held = np.concatenate([reachable.model.states.words, self._kept])
        if len(np.unique(held, axis=0)) > reachable.model.state_count:
            with suppress(SpecError):
                return self._instance(build(self._kept), values)._replace(reachable=reachable)
        return reachable

    def _instance(self, model: Model, values: Sequence[Number]) -> Instantiation:
        for name, value in zip(self.names, values, strict=True):
            if name not in self._known:
                if model.last_values is not None:
                    raise LimitError(
                        "with `step` and a final reward, a symbolic discount must be a `param`"
                    )
                model = model.replace(objective=model.objective.with_discount(value))
        policy, model = self._policy, model.fully_observed(model.has_observe)
        if isinstance(policy, Controller):
            chain = named_chain(model, policy)
            return Instantiation(chain, Policy.uniform(chain.graph))
        if isinstance(policy, str):
            return Instantiation(model, model.named_policy(policy))
        if isinstance(policy, list):
            return Instantiation(model, [self._moved(each, model) for each in policy])
        return Instantiation(model, policy and self._moved(policy, model))

    def spec_at(self, values: Sequence[Number]) -> Spec:
        spec, pairs = self.model.origin, zip(self.names, values, strict=True)
        given = {name: Given(value) for name, value in pairs if name in self._known}
        assert isinstance(spec, Spec)
        # Other claims and policies would only split the cells needlessly.
        needed = [
            node
            for node in spec.tree.declarations
            if not isinstance(node, ExpectDecl)
            and (not isinstance(node, PolicyDecl) or node.name.text == self._policy)
        ]
        settings = spec.settings._replace(values={**spec.settings.values, **given})
        return spec.variant(settings, SyntaxTree(spec.tree.span, tuple(needed)))

    def _builder(self, values: Sequence[Number]) -> Callable[[Array | None], Model]:
        """What explores the model at these values, given further packed states to hold."""
        emitter: Emitter | None = "python" if any(isinstance(x, Traced) for x in values) else None
        if isinstance(origin := self.model.origin, Spec):
            return partial(_explore, self.spec_at(values), emitter)
        from mdpc.io.prism import at_parameters
        from mdpc.lang.prism.lower import PrismSpec

        assert isinstance(origin, PrismSpec)
        given = dict(zip(self.names, values, strict=True))
        return partial(at_parameters, origin, {name: given[name] for name in self._known}, emitter)

    def _moved(self, policy: Policy, model: Model) -> Policy:
        """The same policy in the numbering of another instantiation."""
        states = Renumbering.between(model, self.model).states
        options = np.diff(model.graph.first_choice)
        for position in np.flatnonzero((states < 0) & (options > 1))[:1].tolist():
            name = model.states.name(position)
            raise LimitError(f"the policy has no action for {name}, which other values can reach")
        is_forced = (states < 0) & (options == 1)
        forced = model.graph.first_choice[:-1][is_forced]
        count = len(policy.first) - 1
        # After the policy's own rows come an empty one, and one for each forced choice.
        rows = np.where(states >= 0, states, count + np.cumsum(is_forced) * is_forced)
        stacked = offsets([*np.diff(policy.first), 0, *[1] * len(forced)])
        first, entries = entries_of_rows(stacked, rows)
        choices = np.append(Renumbering.between(self.model, model).choices[policy.choices], forced)
        weights = policy.weights.followed_by(Numbers.of([1] * len(forced)))
        return Policy(first, choices[entries], weights.take(entries))


def _explore(spec: Spec, emitter: Emitter | None, also: Array | None) -> Model:
    with deep_recursion(spec.source.name):
        return build_model(spec.program, emitter, also).replace(origin=spec)
