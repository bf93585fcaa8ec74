"""A compiled spec: its syntax tree, checked and lowered under one choice of settings."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from mdpc.base.diagnostics import Diagnostic, MdpcError, Source, SpecError
from mdpc.lang.ir.expressions import Const
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.checker import SpecChecker
from mdpc.lang.mdp.checked import Claim, LoweredTerm, QualifiedTerm
from mdpc.lang.mdp.data import DataReader, as_code
from mdpc.lang.mdp.lower import lower
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.settings import Settings, parse_setting
from mdpc.lang.mdp.types import NUMBER, Type, Typed
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees

if TYPE_CHECKING:
    from mdpc.lang.mdp.listed_states import ListedStates

# Characters from which reading listed states in bulk saves time.
_LONG_TEXT = 20_000
_OBJECTIVES: dict[type, str] = {
    syntax.DiscountDecl: "discount",
    syntax.HorizonDecl: "horizon",
    syntax.EntropyDecl: "entropy",
}


class Spec:
    """Raises a `SpecError` with every error that can be found without exploring the states."""

    def __init__(
        self,
        tree: syntax.SyntaxTree,
        settings: Settings,
        data: DataReader | None = None,
        has_step: bool = False,
        listed: "ListedStates | None" = None,
    ) -> None:
        self.tree, self.data, self._listed = tree, data, listed
        with building_trees(), deep_recursion(self.source.name):
            self._checker = checker = SpecChecker(tree, settings, data, has_step)
            self.checked = checker.result()
            self.program = lower(self.checked)._replace(origin=self)
            if listed:
                menu = listed.menu(tree, self.checked) + self.program.menu
                self.program = self.program._replace(menu=menu)
        self.settings, self.warnings = checker.settings, checker.diagnostics
        # Each `param` with its interval, in the order of declaration.
        self.parameters = checker.names.parameters
        self.claims = [node.claim for node in tree.find(syntax.ExpectDecl)]

    @property
    def source(self) -> Source:
        return self.tree.span.source

    @classmethod
    def compile(
        cls,
        source: Source,
        settings: Settings,
        data: DataReader | None = None,
        has_step: bool = False,
    ) -> "Spec":
        with building_trees():
            if len(source.text) > _LONG_TEXT and not re.search(r"\bin\s+real\b", source.text):
                from mdpc.lang.mdp.listed_states import ListedStates

                # Any error is found again below, with the whole text in view.
                with suppress(MdpcError):
                    if listed := ListedStates(source.text):
                        tree = parse(source, visible=listed.text)
                        return cls(tree, settings, data, has_step, listed)
            return cls(parse(source), settings, data, has_step)

    def variant(self, settings: Settings, tree: syntax.SyntaxTree | None = None) -> "Spec":
        """The spec under other settings, with the same data."""
        has_step = self.program.layout.has_step
        return Spec(tree or self.tree, settings, self.data, has_step, self._listed)

    def __reduce__(self) -> tuple[object, ...]:
        return Spec.compile, (self.source, self.settings, self.data, self.program.layout.has_step)

    def observed_types(self) -> list[tuple[syntax.Expression, Type]]:
        nodes = [x for node in self.tree.find(syntax.ObserveDecl) for x in node.features]
        return [(node, self._checker.types[node]) for node in nodes]

    def lower_claim(self, node: syntax.ClaimNode) -> Claim:
        with deep_recursion(self.source.name):
            return self._checker.check_claim(node)

    def lower_term(self, term: QualifiedTerm) -> LoweredTerm:
        with deep_recursion(self.source.name):
            return self._checker.check_term(term)

    def text_with_settings(self) -> str:
        """The spec's text with its settings and data written in, so that it needs neither."""
        text, values = self.source.text, self.settings.values
        given = {word: getattr(self.settings, word) for word in _OBJECTIVES.values()}
        lines = {word: f"{word} {_as_code(x)}" for word, x in given.items() if x is not None}
        is_overridden, pieces, copied = bool(lines.keys() - {"entropy"}), [], 0
        context = self._checker.names.context
        for node in self.tree.declarations:
            if isinstance(node, syntax.ConstDecl | syntax.ParamDecl) and node.name.text in values:
                name, interval = node.name.text, getattr(node, "interval", None)
                kind, data = context.values[name]().type, context.data_set.get(name)
                head = node.span.to((interval or node.name).span).text
                replacement = (
                    f"{head} = {_data_code(data) if data else _as_code(values[name], kind)}"
                )
            elif (word := _OBJECTIVES.get(type(node))) in lines:
                replacement = lines.pop(word)
            elif isinstance(node, syntax.AverageRewardDecl) and is_overridden:
                replacement = ""
            elif context.data_read:
                replacement = self._with_data(node)
            else:
                continue
            pieces += [text[copied : node.span.start], replacement]
            copied = node.span.end
        return "\n".join(["".join([*pieces, text[copied:]]).rstrip("\n"), *lines.values(), ""])

    def _with_data(self, node: syntax.SyntaxNode) -> str:
        """A declaration's text, with each file's data in place of the call that reads it."""
        text, read = self.source.text, self._checker.names.context.data_read
        pieces, copied = [], node.span.start
        for call in sorted(filter(read.__contains__, node.walk()), key=lambda x: x.span.start):
            only, *others = read[call].values()
            if others:
                message = "this call reads several files, so its data cannot be written in"
                raise SpecError(Diagnostic(message, call.span, ("list the states, with --flat",)))
            if call.span.start >= copied:
                pieces += [text[copied : call.span.start], _data_code(only)]
                copied = call.span.end
        return "".join([*pieces, text[copied : node.span.end]])


def _data_code(data: Typed) -> str:
    assert isinstance(data.expr, Const)
    return as_code(data.expr.value, data.type)


def _as_code(value: object, kind: Type = NUMBER) -> str:
    return parse_setting("--set", value, kind).span.source.text.strip()
