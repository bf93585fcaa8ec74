"""Text to syntax tree. Settles what the grammar leaves open, and goes on after an error."""

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Source, Span, SpecError, in_source_order
from mdpc.lang.mdp.characters import check_characters
from mdpc.lang.mdp.keywords import CLOSERS, OPENERS, is_keyword
from mdpc.lang.parsing import END, Node, Parser, Token, building_trees, load_grammar

_MOST_ERRORS = 20


def parse(source: Source, start: str = "spec") -> Node:
    with building_trees():
        return _Reader(source, start).read()


class _Reader:
    def __init__(self, source: Source, start: str) -> None:
        tables, lexer = load_grammar("mdp")
        self.source, self.keywords = source, lexer.keywords
        self.text, self.errors = check_characters(source, _MOST_ERRORS)
        self.tokens = list(lexer.scan(self.text))
        last = len(self.text.rstrip())
        if not self.tokens or self.tokens[-1].kind != "_NL":
            self.tokens.append(Token("_NL", last, last))
        self.tokens += [Token(END, last, last)] * 2
        self.parser = Parser(tables, start, source, Node._make)
        self.top = self.parser.states[:]
        self.declarers = self.keywords.intersection(self.parser.lookaheads())
        self.brackets: list[Token] = []
        # Where the current line began: its first token, and the parser's states and brackets.
        self.line: tuple[int, list[int], list[Token]] = 0, self.top, []

    def read(self) -> Node:
        at = 0
        while at < len(self.tokens) - 1 and len(self.errors) < _MOST_ERRORS:
            at = at + 1 if self._take(at) else self._recover(at)
        if self.errors:
            raise SpecError(*in_source_order(self.errors.values()))
        return self.parser.tree

    def _take(self, at: int) -> bool:
        parser, brackets = self.parser, self.brackets
        kind, start, end = self.tokens[at]
        if kind == "NAME":
            word, ahead = self.text[start:end], parser.lookaheads()
            may_be_keyword = word in self.keywords and word in ahead
            if may_be_keyword and (
                "NAME" not in ahead or is_keyword(word, self.tokens, at, self.text)
            ):
                kind = word
        elif kind == "_NL":
            if (brackets and brackets[-1].kind != "_BLOCK") or self._else_follows(at):
                return True
        elif kind == "{" and "_BLOCK" in parser.lookaheads():
            kind = "_BLOCK"
        elif kind == "+-" and not parser.accepts(kind):
            return parser.feed("+", start, start + 1) and parser.feed("-", start + 1, end)
        if not parser.feed(kind, start, end):
            return False
        if kind in OPENERS or kind == "_BLOCK":
            brackets.append(Token(kind, start, end))
            if len(brackets) > limits.NESTING:
                message = f"brackets are nested more than {limits.NESTING} deep"
                raise LimitError(
                    Diagnostic(message, Span(self.source, start, end)), limit="NESTING"
                )
        elif kind in CLOSERS:
            brackets.pop()
        elif kind == "_NL":
            self.line = at + 1, parser.states[:], brackets[:]
        return True

    def _else_follows(self, at: int) -> bool:
        following = self.tokens[at + 1]
        return self.text[following.start : following.end] == "else"

    def _recover(self, at: int) -> int:
        """Report the token, and say where to go on: at the next line if this one closes what it
        opens, and otherwise at the next declaration."""
        line_start = self.text.rfind("\n", 0, self.tokens[at].start) + 1
        self.errors.setdefault(line_start, self._describe(self.tokens[at]))
        first, states, brackets = self.line
        while self.tokens[at].kind not in ("_NL", END):
            at += 1
        kinds = [token.kind for token in self.tokens[first:at]]
        is_unbalanced = sum((kind in OPENERS) - (kind in CLOSERS) for kind in kinds)
        if is_unbalanced or (kinds[-1:] == [":"] and not brackets):
            states, brackets = self.top, []
            while self.tokens[at].kind != END and not self._declaration_follows(at):
                at += 1
        if self.tokens[at + 1].kind == END:
            return len(self.tokens)
        self.parser.resume_from(states)
        self.brackets = brackets[:]
        self.line = at + 1, states, brackets
        return at + 1

    def _declaration_follows(self, at: int) -> bool:
        following = self.tokens[at + 1]
        return (
            self.text[following.start - 1] == "\n"
            and self.text[following.start : following.end] in self.declarers
        )

    def _describe(self, token: Token) -> Diagnostic:
        from mdpc.lang.mdp.syntax_hints import syntax_error

        expected = self._expected_at(token)
        opener, word = None, self.text[token.start : token.end]
        # A declaration at the margin, inside a block, means that the block was never closed.
        starts_afresh = self.text[token.start - 1 : token.start] == "\n" and word in self.declarers
        if self.brackets and (
            self.brackets[-1].kind != "_BLOCK" or token.kind == END or starts_afresh
        ):
            opener = Span(self.source, self.brackets[-1].start, self.brackets[-1].end)
        return syntax_error(token.kind, Span(self.source, token.start, token.end), expected, opener)

    def _expected_at(self, token: Token) -> list[str]:
        """Replays the line, since the failed token may have forced reductions."""
        at, states, brackets = self.line
        self.parser.resume_from(states)
        self.brackets = brackets[:]
        while self.tokens[at] is not token:
            self._take(at)
            at += 1
        terminals = [kind for kind in self.parser.lookaheads() if not kind[1:-1] or kind[0] != "<"]
        return [kind for kind in terminals if self.parser.accepts(kind)]
