"""The tokens of a parsed spec, each with the part that it plays there."""

from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.characters import check_characters
from mdpc.lang.parsing import Token, load_grammar


def tokens_of(tree: syntax.SyntaxTree, nodes: list[syntax.SyntaxNode]) -> list[Token]:
    """In order, without line breaks. `nodes` are all those of the tree.

    A keyword's kind is the word itself. Beyond the lexer's kinds there are COMMENT, SIGN for a
    unary `+` or `-`, FRACTION for the `/` of `1/4`, and BLOCK and BLOCK_END for a block's braces.
    """
    lexer = load_grammar("mdp")[1]
    text, _ = check_characters(tree.span.source, 1)
    names = {x.span.start for x in nodes if isinstance(x, syntax.Identifier | syntax.NameExpr)}
    signs = {x.operator.span.start for x in nodes if isinstance(x, syntax.SignedExpr)}
    operands = {x.span.start for x in nodes if isinstance(x, syntax.Expression)}
    fractions = {
        x.operators[0].span.start
        for x in nodes
        if isinstance(x, syntax.ProductExpr) and _starts_with_fraction(x)
    }
    enums = {x.name.span.start for x in tree.find(syntax.EnumDecl)}
    tokens: list[Token] = []
    braces: list[str] = []
    for kind, start, end in lexer.scan(text):
        if kind == "NAME" and start not in names and text[start:end] in lexer.keywords:
            kind = text[start:end]
        elif kind == "+-" and start + 1 in signs:
            tokens.append(Token("SIGN" if start in signs else "+", start, start + 1))
            kind, start = "SIGN", start + 1
        elif start in signs:
            kind = "SIGN"
        elif start in fractions:
            kind = "FRACTION"
        elif kind == "{":
            is_literal = start in operands or (tokens and tokens[-1].start in enums)
            braces.append(kind := "{" if is_literal else "BLOCK")
        elif kind == "}" and braces and braces.pop() == "BLOCK":
            kind = "BLOCK_END"
        if kind != "_NL":
            tokens.append(Token(kind, start, end))
    tokens += [Token("COMMENT", x.start, x.end) for x in tree.comments]
    return sorted(tokens, key=lambda token: token.start)


def _starts_with_fraction(node: syntax.ProductExpr) -> bool:
    are_bare = (
        isinstance(x, syntax.NumberLiteral) and not x.parentheses for x in node.operands[:2]
    )
    return node.operators[0].sign == "/" and all(are_bare)
