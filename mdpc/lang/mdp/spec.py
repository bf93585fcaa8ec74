"""A compiled spec: its syntax tree, checked and lowered under one choice of settings."""

from mdpc.base.diagnostics import Source
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.check.checker import SpecChecker
from mdpc.lang.mdp.checked import Claim
from mdpc.lang.mdp.lower import lower
from mdpc.lang.mdp.parser import parse
from mdpc.lang.mdp.settings import Settings, parse_setting
from mdpc.lang.mdp.types import NUMBER, Type
from mdpc.lang.nesting import deep_recursion
from mdpc.lang.parsing import building_trees

_OBJECTIVES: dict[type, str] = {
    syntax.DiscountDecl: "discount",
    syntax.HorizonDecl: "horizon",
}


class Spec:
    """Raises a `SpecError` with every error that can be found without exploring the states."""

    def __init__(self, tree: syntax.SyntaxTree, settings: Settings) -> None:
        self.tree = tree
        with building_trees(), deep_recursion(self.source.name):
            self._checker = checker = SpecChecker(tree, settings)
            self.program = lower(checker.result())._replace(origin=self)
        self.settings, self.warnings = checker.settings, checker.diagnostics
        # Each `param` with its interval, in the order of declaration.
        self.parameters = checker.names.parameters
        self.claims = [node.claim for node in tree.find(syntax.ExpectDecl)]

    @property
    def source(self) -> Source:
        return self.tree.span.source

    @classmethod
    def compile(cls, source: Source, settings: Settings) -> "Spec":
        with building_trees():
            return cls(parse(source), settings)

    def __reduce__(self) -> tuple[object, ...]:
        return Spec.compile, (self.source, self.settings)

    def lower_claim(self, node: syntax.ClaimNode) -> Claim:
        with deep_recursion(self.source.name):
            return self._checker.check_claim(node)

    def text_with_settings(self) -> str:
        """The spec's text with its settings written in, so that it means the same without them."""
        text, values = self.source.text, self.settings.values
        given = {word: getattr(self.settings, word) for word in _OBJECTIVES.values()}
        lines = {word: f"{word} {_as_code(x)}" for word, x in given.items() if x is not None}
        is_overridden, pieces, copied = bool(lines.keys() - {"entropy"}), [], 0
        for node in self.tree.declarations:
            if isinstance(node, syntax.ConstDecl | syntax.ParamDecl) and node.name.text in values:
                name, interval = node.name.text, getattr(node, "interval", None)
                kind = self._checker.names.context.values[name]().type
                head = node.span.to((interval or node.name).span).text
                replacement = f"{head} = {_as_code(values[name], kind)}"
            elif (word := _OBJECTIVES.get(type(node))) in lines:
                replacement = lines.pop(word)
            elif isinstance(node, syntax.AverageRewardDecl) and is_overridden:
                replacement = ""
            else:
                continue
            pieces += [text[copied : node.span.start], replacement]
            copied = node.span.end
        return "\n".join(["".join([*pieces, text[copied:]]).rstrip("\n"), *lines.values(), ""])


def _as_code(value: object, kind: Type = NUMBER) -> str:
    return parse_setting("--set", value, kind).span.source.text.strip()
