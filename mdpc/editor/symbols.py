"""What each word of a spec is and where it is defined, from the syntax tree and the checker."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from mdpc.base.diagnostics import Diagnostic, MdpcError, Source, SpecError
from mdpc.editor import vocabulary
from mdpc.editor.incremental import IncrementalParser
from mdpc.editor.tokens import tokens_of
from mdpc.io.data.files import DataFiles
from mdpc.lang.ir.expressions import Const
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.characters import read_source
from mdpc.lang.mdp.check.checker import SpecChecker
from mdpc.lang.mdp.settings import Settings
from mdpc.lang.parsing import building_trees

_DECLARED: dict[type, str] = {
    syntax.ConstDecl: "constant",
    syntax.ParamDecl: "parameter",
    syntax.EnumDecl: "enum",
    syntax.FunctionDecl: "function",
    syntax.VarDecl: "variable",
    syntax.StateDecl: "state",
    syntax.ActionDecl: "action",
    syntax.PolicyDecl: "policy",
}
_LITERALS = {"NUMBER": "number", "STRING": "string", "COMMENT": "comment"}
_LONGEST_HEADING = 100
# A process analyses one text at a time, which mostly differs little from the one before.
_PARSER = IncrementalParser()


class Word(NamedTuple):
    """A name, keyword, literal or comment. `definition` is the offset at which its name is first
    declared. The word at that offset has a `description`, in Markdown, and so has a built-in."""

    start: int
    end: int
    role: str
    definition: int | None = None
    description: str = ""


def analyse(source: Source) -> Iterator[list[Diagnostic] | list[Word]]:
    """The diagnostics, which are wanted soonest, and then the words."""
    with building_trees():
        try:
            tree, checker = _check(source)
        except MdpcError as error:
            yield from (error.diagnostics, [])
        else:
            yield checker.diagnostics
            yield _words(tree, checker)


def declared_names(root: syntax.SyntaxNode) -> Iterator[tuple[syntax.SyntaxNode, str]]:
    """The names that this node itself declares, each with its role."""
    match root:
        case syntax.EnumDecl(symbols=symbols):
            yield from ((name, "symbol") for name in symbols)
        case syntax.FunctionDecl(parameters=parameters):
            yield from ((name, "local") for name in parameters)
        case syntax.MeasureDecl(names=names):
            yield from ((name, "measure") for name in names)
        case syntax.Binding(name=name) | syntax.LetStep(name=name):
            yield name, "local"
        case syntax.DrawStep(target=syntax.NameExpr() as target):
            yield target, "local"
    if isinstance(root, syntax.NamedDecl):
        yield root.name, _DECLARED.get(type(root), "constant")


def rename(source: Source, definition: int, name: str) -> Iterator[list[Word]]:
    """The words to replace. Raises a `SpecError` unless the spec would mean the same afterwards."""
    tree, checker = _check(source)
    if any(x.severity == "error" for x in checker.diagnostics):
        raise SpecError("correct the spec's errors first, since they may hide some uses")
    words, text = _words(tree, checker), source.text
    uses = [word for word in words if word.definition == definition]
    old, name = text[uses[0].start : uses[0].end], read_source("", name).text
    if not name.isidentifier():
        raise SpecError(f"`{name}` is not a name")
    for word in words:
        if word.role == "unknown" and text[word.start : word.end] in (old, name):
            line = tree.span._replace(start=word.start).line
            raise SpecError(f"line {line} is never checked, so its names cannot be told apart")
    edges = [0, *(offset for use in uses for offset in (use.start, use.end)), len(text)]
    kept = (text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    tree, checker = _check(source._replace(text=name.join(kept)))
    for error in checker.diagnostics:
        if error.severity == "error":
            raise SpecError(f"with that name the spec would have an error: {error.message}")
    if _bindings(words) != _bindings(_words(tree, checker)):
        raise SpecError(f"`{name}` already means something else in this spec")
    yield uses


def _bindings(words: list[Word]) -> list[tuple[str, int | None]]:
    """Which word refers to which, whatever their names and offsets."""
    numbers: dict[int | None, int] = {word.start: number for number, word in enumerate(words)}
    return [(word.role, numbers.get(word.definition)) for word in words]


def _check(source: Source) -> tuple[syntax.SyntaxTree, SpecChecker]:
    tree = _PARSER.parse(source)
    return tree, SpecChecker(tree, Settings(), DataFiles(os.path.dirname(source.name)))


def _words(tree: syntax.SyntaxTree, checker: SpecChecker) -> list[Word]:
    text, nodes = tree.text, _PARSER.nodes()
    known: dict[int, Word] = {}
    policies = {node.name.text: node.name for node in tree.find(syntax.PolicyDecl)}
    for node in nodes:
        # The clauses of a term are checked only when its claim is decided.
        for clause in node.clauses if isinstance(node, syntax.QualifiedExpr) else ():
            checker.names.context.resolve_unchecked(clause, policies)
        for name, role in declared_names(node):
            _, start, end = name.span
            known[start] = Word(start, end, role, start, _describe(name, role, node, checker))
        if isinstance(node, syntax.CallExpr):
            for x in node.arguments:
                if isinstance(x, syntax.NamedArgument) and isinstance(x.target, syntax.NameExpr):
                    known[x.span.start] = Word(*x.target.span[1:], "label")
    declared = dict(known)
    for use, definition in checker.definitions.items():
        if word := declared.get(definition.span.start):
            known[use.span.start] = Word(*use.span[1:], word.role, word.start)
    words = []
    for kind, start, end in tokens_of(tree, nodes):
        spelt = text[start:end]
        if start in known:
            words.append(known[start])
        elif kind in _LITERALS:
            words.append(Word(start, end, _LITERALS[kind]))
        elif kind != "NAME":
            words += [Word(start, end, "keyword")] * (kind in vocabulary.KEYWORDS)
        elif spelt in vocabulary.FUNCTIONS or spelt in vocabulary.VALUES:
            description = f"```mdp\n{vocabulary.signature(spelt)}\n```\nbuilt in"
            words.append(Word(start, end, "built-in", None, description))
        else:  # `start` and `state` stand for a state in a claim
            words.append(Word(start, end, "keyword" if spelt in ("start", "state") else "unknown"))
    return words


def _describe(
    name: syntax.SyntaxNode, role: str, declaration: syntax.SyntaxNode, checker: SpecChecker
) -> str:
    """The declaration's first line, the role, the type, and any short value."""
    source, start, end = declaration.span
    heading, *rest = source.text[start : min(end, start + _LONGEST_HEADING)].split("\n")
    is_cut = rest or end > start + _LONGEST_HEADING
    facts = [role]
    if kind := checker.types.get(name):
        facts.append(str(kind))
        if role == "constant" and kind.is_numeric:
            value = checker.names.context.values[name.text]().expr
            if isinstance(value, Const):
                facts.append(kind.spell(value.value)[:_LONGEST_HEADING])
    return f"```mdp\n{heading}{' …' * bool(is_cut)}\n```\n{', '.join(facts)}"
