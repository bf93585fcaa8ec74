"""A spec's syntax tree to a Program, with every error that can be found before it runs."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import TypeVar

from mdpc.base.diagnostics import Diagnostic, Source, Span, SpecError, in_source_order
from mdpc.base.numbers.intervals import Interval
from mdpc.base.numbers.parametric import Parameter
from mdpc.lang.ir.expressions import FALSE, Const, Expr
from mdpc.lang.ir.folding import any_of, apply, select
from mdpc.lang.ir.statements import Body, NamedPolicy, Program
from mdpc.lang.mdp.actions import action_namer, lower_menu, lower_policy
from mdpc.lang.mdp.claims import Claim, lower_claim, settings_of
from mdpc.lang.mdp.declarations import Globals
from mdpc.lang.mdp.objective import lower_objective
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.scope import Abandoned, Scope, gather
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.mdp.start import lower_start, start_where
from mdpc.lang.mdp.types import NUMBER
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import Node, building_trees
from mdpc.model.objectives import TotalReward

_T = TypeVar("_T")
_SINGLE = (
    "start",
    "discount",
    "horizon",
    "final_reward",
    "average_reward",
    "minimize_cost",
    "observe",
)


class Spec:
    """A parsed spec under one choice of settings."""

    def __init__(self, tree: Node, settings: Settings) -> None:
        self.tree, self._declarations = tree, tree.children
        self._by_kind: dict[str, list[Node]] = {}
        for node in tree.children:
            self._by_kind.setdefault(node.kind, []).append(node)
        self.settings = self._discount_as_parameter(settings)
        self.claims: list[Node] = [node.children[0] for node in self._all("expect")]
        with building_trees(), self.shallow():
            self.names = Globals(tree, self.settings.values)
            self.program = self._lower()._replace(origin=self)
            for claim in self.claims:
                self._attempt(self._check_claim, None, claim)
        self.warnings = self._finish()

    @property
    def source(self) -> Source:
        return self.tree.span.source

    @property
    def parameters(self) -> dict[str, tuple[Parameter, Interval]]:
        """In the order of declaration."""
        known = self.names.parameters
        return {name: known[name] for name in self.names.declared.nodes if name in known}

    @classmethod
    def compile(cls, source: Source, settings: Settings) -> "Spec":
        with building_trees():
            return cls(parse(source), settings)

    def __reduce__(self) -> tuple[object, ...]:
        return Spec.compile, (self.source, self.settings)

    def lower_claim(self, node: Node) -> Claim:
        with self.shallow():
            claim = self._attempt(lower_claim, None, node, self.names, list(self.program.policies))
        self._finish()
        assert claim is not None
        return claim

    def _check_claim(self, node: Node) -> None:
        """A claim that resets constants is checked with their new values, when it is decided."""
        nodes = self.names.declared.nodes
        if not any(name in nodes and nodes[name].kind == "const" for name in settings_of(node)):
            lower_claim(node, self.names, [x.children[0].text for x in self._all("policy")])

    def _all(self, kind: str) -> list[Node]:
        return self._by_kind.get(kind, [])

    def _discount_as_parameter(self, settings: Settings) -> Settings:
        """Where the discount is a bare parameter, setting the discount sets that."""
        written = [node.children[0].text for node in self._all("discount")]
        bare = [
            node.children[0].text for node in self._all("param") if node.children[0].text in written
        ]
        if settings.discount is None or not bare:
            return settings
        if bare[0] in settings.values:
            raise SpecError(
                f"the discount is `{bare[0]}`, so set it one way or the other, not both"
            )
        return Settings({**settings.values, bare[0]: settings.discount}, None, settings.horizon)

    def _attempt(self, lower: Callable[..., _T], fallback: _T, *arguments: object) -> _T:
        with suppress(Abandoned):
            return lower(*arguments)
        return fallback

    def shallow(self) -> AbstractContextManager[None]:
        return deep_recursion(self.tree.span.source.name)

    def _finish(self) -> list[Diagnostic]:
        recorded = self.names.declared.diagnostics
        diagnostics = in_source_order(recorded.values())
        recorded.clear()
        if any(diagnostic.severity == "error" for diagnostic in diagnostics):
            raise SpecError(*diagnostics)
        return diagnostics

    def _lower(self) -> Program:
        names, scope, single = self.names, self.names.in_state, self._single_declarations()
        top = Span(self.tree.span.source, 0, 0)
        objective = self._attempt(
            lower_objective, TotalReward(), single, self.settings, top, names.scope
        )
        menu = lower_menu(self._declarations, names)
        if objective.minimize:
            self._check_has_cost(single["minimize_cost"])
        start, final, observe = map(single.get, ("start", "final_reward", "observe"))
        terminal: Expr | None = self._attempt(self._terminal, None, scope)
        return Program(
            layout=names.layout,
            start=self._attempt(self._start, (), start, top),
            start_span=start.span if start else top,
            terminal=terminal or FALSE,
            menu=menu,
            objective=objective,
            action_name=action_namer(names.declared),
            final_reward=final
            and self._attempt(lambda: scope.expect(final.children[0], NUMBER).expr, None),
            observation=self._attempt(
                lambda: tuple(x.expr for x in scope.each(observe.children if observe else [])), ()
            ),
            policies=self._policies(),
            state_spans=tuple(node.children[1].span for node in self._all("state")),
        )

    def _single_declarations(self) -> dict[str, Node]:
        single: dict[str, Node] = {}
        for node in self._declarations:
            kind = "start" if node.kind.startswith("start") else node.kind
            if kind in _SINGLE and (first := single.setdefault(kind, node)) is not node:
                message = f"`{kind.replace('_', ' ')}` is declared twice"
                note = f"it is first declared on line {first.span.line}"
                self.names.declared.record(Diagnostic(message, node.span, (note,)))
        return single

    def _start(self, node: Node | None, top: Span) -> Body:
        if node is not None:
            return lower_start(node, self.names)
        return start_where(lambda x: apply("not", self._terminal(x), whole=True), top, self.names)

    def _terminal(self, scope: Scope) -> Expr:
        conditions = gather(scope.condition, [node.children[0] for node in self._all("terminal")])
        marks = [Const(node.children[0] is not None) for node in self._all("state")]
        if scope.state and any(mark.value for mark in marks):
            conditions.insert(0, select(scope.state[0], marks))
        return any_of(conditions)

    def _policies(self) -> dict[str, NamedPolicy]:
        policies: dict[str, NamedPolicy] = {}
        scope = self.names.in_state
        for node in self._all("policy"):
            name = node.children[0]
            with suppress(Abandoned):
                if name.text in (*policies, "uniform"):
                    scope.fail(f"there is already a policy called `{name.text}`", name.span)
                policies[name.text] = lower_policy(node, scope)
        return policies

    def _check_has_cost(self, node: Node) -> None:
        if not any(part.kind == "cost" for part in self.tree.walk()):
            self.names.scope.warn(
                "`minimize cost` only flips the sign of what is reported, and no step is a `cost`",
                node.span,
                "rewards are still maximised; write `cost …` for what should be kept small",
            )
