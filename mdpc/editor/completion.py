"""What may be typed at a place in a spec: the keywords that the parser accepts there, and the names
in scope. This only parses, so its time does not depend on what the spec computes."""

import re
from collections.abc import Iterator

from mdpc.base.diagnostics import Source
from mdpc.editor import vocabulary
from mdpc.editor.symbols import declared_names
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.parser import expected_after, parse

_ENDS_IN_TEXT = re.compile(r'(?:[^"#]|"(?:[^"\\]|\\.)*")*+["#]')
# After these words, the only roles of name that make sense.
_ROLES_AFTER = {
    "action": ("action",),
    "under": ("policy",),
    "all": ("parameter",),
    "with": ("constant", "parameter"),
}
_HEAD_OF_LIST = re.compile(r"\b(\w+)\s+(?:\w+\s*,\s*)*$")
# A line that does not parse yet binds its names in these ways.
_BINDERS = re.compile(r"(?:\bfor\s+|[(,]\s*)([^\W\d]\w*)\s+in\b|\blet\s+(\w+)|(\w+)\s*~")


def complete(source: Source, offset: int) -> dict[str, str]:
    """Each word with its role, the likeliest first."""
    text = source.text
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    typed = re.split(r"\W", line)[-1]
    if _ENDS_IN_TEXT.match(line) or typed[:1].isdigit():
        return {}
    start = offset - len(typed)
    expected = expected_after(source._replace(text=text[:start])) or [
        *vocabulary.KEYWORDS,
        "NAME",
        "NUMBER",
    ]
    words = dict.fromkeys(sorted(vocabulary.KEYWORDS.intersection(expected)), "keyword")
    if "NAME" not in expected:
        return words
    # A name in the gap lets most lines parse.
    tree = parse(source._replace(text=text[:offset] + "_" + text[offset:]), recover=True)
    names = [*_locals(tree, start), *_globals(tree, start)]
    previous = "".join(_HEAD_OF_LIST.findall(line.removesuffix(typed)))
    if previous in _ROLES_AFTER:
        names = [(name, role) for name, role in names if role in _ROLES_AFTER[previous]]
        return dict(names + [("uniform", "built-in")] * (previous == "under")) | words
    if "NUMBER" not in expected:  # a new name is being declared
        return words
    names = [(name, role) for name, role in names if role != "policy"]
    if previous == "goto":
        names.sort(key=lambda pair: pair[1] != "state")
    built_in = [(name, "built-in") for name in sorted(vocabulary.FUNCTIONS | vocabulary.VALUES)]
    found: dict[str, str] = {}
    for word, role in [*names, *words.items(), *built_in]:
        found.setdefault(word, role)
    return found


def _globals(tree: syntax.SyntaxTree, cursor: int) -> Iterator[tuple[str, str]]:
    nested = [action for state in tree.find(syntax.StateDecl) for action in state.actions]
    for node in [*tree.declarations, *nested]:
        for name, role in declared_names(node):
            if role != "local" and name.span.start != cursor:
                yield name.text, role


def _locals(tree: syntax.SyntaxTree, cursor: int) -> Iterator[tuple[str, str]]:
    def holds_cursor(node: syntax.SyntaxNode) -> bool:
        return node.span.start <= cursor <= node.span.end

    waiting: list[syntax.SyntaxNode] = list(filter(holds_cursor, tree.declarations))
    for node in waiting:
        for name, role in declared_names(node):
            # A comprehension's variable is declared after its uses.
            is_ready = node.span.end < cursor or not isinstance(node, syntax.StepNode)
            if role == "local" and is_ready and name.span.start != cursor:
                yield name.text, role
        waiting += [x for x in node.children() if holds_cursor(x) or not _is_scope(x)]
    # What does not parse is searched as text: the cursor's line, or its whole declaration.
    text = tree.text
    first = max((x.span.end for x in tree.declarations if x.span.end < cursor), default=0)
    unparsed = [x.text for x in tree.skipped if x.start <= cursor <= x.end]
    if not waiting:
        unparsed = [text[first:cursor] + text[cursor:].partition("\n")[0]]
    yield from (("".join(match), "local") for match in _BINDERS.findall("\n".join(unparsed)))


def _is_scope(node: syntax.SyntaxNode) -> bool:
    """Whether the names that it binds end with it."""
    if isinstance(node, syntax.StepLine):
        return any(isinstance(item, syntax.BranchHead) for item in node.items)
    return isinstance(
        node, syntax.BlockStep | syntax.ForStep | syntax.ActionDecl | syntax.Expression
    )
