"""A model as a function of some of its parameters."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.base.numbers.derived import Number
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.parametric import current_value
from mdpc.base.numbers.reals import Real
from mdpc.explore.build import build_model
from mdpc.explore.emitters import Emitter
from mdpc.lang.mdp.lower import Spec
from mdpc.lang.mdp.settings import Given
from mdpc.model.dynamics import Policy
from mdpc.model.graph import entries_of_rows, offsets
from mdpc.model.model import Model
from mdpc.model.numbers import Numbers
from mdpc.native.kernels import Array
from mdpc.symbolic.parameters import parameters_of
from mdpc.symbolic.pieces import Renumbering
from mdpc.symbolic.probes import NotRational, Traced
from mdpc.symbolic.solvers import Instance


class Family:
    """`policy` is a name in the spec, one Policy, one per step, or None for the optimum. Every
    member holds the states in `kept`, if it can, even where they are out of reach."""

    def __init__(self, model: Model, names: Sequence[str], policy: Any, kept: Array) -> None:
        self.model, self.names, self._policy, self._kept = model, names, policy, kept
        self._known = parameters_of(model)
        discount = model.objective.discount, Interval(0, 1, True, True)
        pairs = [self._known.get(name, discount) for name in names]
        self.current = [current_value(value) for value, _ in pairs]
        self.box = [interval for _, interval in pairs]
        if any(isinstance(x, Real) for interval in self.box for x in interval[:2]):
            raise NotRational("an end of an interval is irrational")

    def at(self, values: Sequence[Number]) -> Instance:
        """Raises SpecError where the model is invalid."""
        if self._known.keys().isdisjoint(self.names):
            return self._instance(self.model, values)
        spec = self.spec_at(values)
        narrow = self._instance(self._built(spec, None), values)
        held = np.concatenate([narrow.model.states.words, self._kept])
        if len(np.unique(held, axis=0)) > narrow.model.state_count:
            with suppress(SpecError):
                return self._instance(self._built(spec, self._kept), values)._replace(narrow=narrow)
        return narrow

    def _instance(self, model: Model, values: Sequence[Number]) -> Instance:
        for name, value in zip(self.names, values, strict=True):
            if name not in self._known:
                model = model.replace(objective=model.objective.with_discount(value))
        policy = self._policy
        if isinstance(policy, str):
            return Instance(model, model.named_policy(policy))
        if isinstance(policy, list):
            return Instance(model, [self._moved(each, model) for each in policy])
        return Instance(model, policy and self._moved(policy, model))

    def spec_at(self, values: Sequence[Number]) -> Spec:
        spec, pairs = self.model.origin, zip(self.names, values, strict=True)
        given = {name: Given(value) for name, value in pairs if name in self._known}
        assert isinstance(spec, Spec)
        # Other claims and policies would only cut the cells finer.
        needed = [
            node
            for node in spec.tree.children
            if node.kind != "expect"
            and (node.kind != "policy" or node.children[0].text == self._policy)
        ]
        settings = spec.settings._replace(values={**spec.settings.values, **given})
        return Spec(spec.tree._replace(children=needed), settings)

    def _built(self, spec: Spec, also: Array | None) -> Model:
        is_traced = any(isinstance(x.value, Traced) for x, _ in spec.names.parameters.values())
        emitter: Emitter | None = "python" if is_traced else None
        with spec.shallow():
            return build_model(spec.program, emitter, also).replace(origin=spec)

    def _moved(self, policy: Policy, model: Model) -> Policy:
        """The same policy in another member's numbering."""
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
