"""Parses a spec to its syntax tree.

Beyond the grammar, this decides which words are keywords, which line breaks matter, and whether `{`
opens a block. After a syntax error it resumes at the next line or declaration (panic mode).
"""

import re
from collections.abc import Callable
from typing import Any, Literal

from mdpc.base import limits
from mdpc.base.diagnostics import Diagnostic, LimitError, Source, Span, SpecError, in_source_order
from mdpc.lang.mdp import syntax
from mdpc.lang.mdp.characters import check_characters
from mdpc.lang.parsing import END, UNKNOWN, Parser, Token, building_trees, load_grammar

_MOST_ERRORS = 20
_MOST_SKIPPED = 100
_OPENERS, _CLOSERS = ("(", "[", "{"), (")", "]", "}")
_STEP_ENDS = ("_NL", ",", "}")
_STEPS_WITH_BLOCKS = ("if", "for", "while")
_INFIX = ("if", "in", "not", "and", "or")
_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|(#[^\n]*)')


def parse(source: Source, recover: bool = False, visible: str | None = None) -> syntax.SyntaxTree:
    """The syntax tree of a spec, or a `SpecError` with its syntax errors.

    With `recover`, the tree stores the errors instead, and holds the rest of the spec.
    `visible` is parsed in place of the source's text: it is that text with parts blanked out.
    """
    with building_trees():
        reader = _SpecParser(source, "spec", visible)
        if (errors := reader.run()) and not recover:
            raise SpecError(*errors)
        declarations, skipped = reader.salvage() if errors else (reader.parser.tree, [])
    comments = [Span(source, *x.span()) for x in _STRING_OR_COMMENT.finditer(reader.text) if x[1]]
    whole = Span(source, 0, len(source.text))
    return syntax.SyntaxTree(
        whole, tuple(declarations), tuple(comments), tuple(errors), tuple(skipped)
    )


def parse_claim(source: Source) -> syntax.ClaimNode:
    claim: syntax.ClaimNode = _parse_fragment(source, "lone_claim")
    return claim


def parse_expression(source: Source) -> syntax.Expression:
    expression: syntax.Expression = _parse_fragment(source, "lone_value")
    return expression


def expected_after(source: Source) -> list[str]:
    """The kinds of token that may follow the text: none if its last line has a syntax error."""
    # With a name in the next place, the words before it are read as they will be.
    reader = _SpecParser(Source(source.name, source.text + " x"), "spec")
    last = len(reader.tokens) - 4
    at = next(filter(reader._starts_declaration, range(last, 0, -1)), 0)
    while at < last:
        at = at + 1 if reader._take(at) else reader._resume(at)
    return reader.parser.expected() if at == last else []


def _parse_fragment(source: Source, start: str) -> Any:
    reader = _SpecParser(source, start)
    if errors := reader.run():
        raise SpecError(*errors)
    return reader.parser.tree


class _SpecParser:
    def __init__(self, source: Source, start: str, visible: str | None = None) -> None:
        self.tables, lexer = load_grammar("mdp")
        self.source, self.start, self.keywords = source, start, lexer.keywords
        shown = source if visible is None else Source(source.name, visible)
        self.text, self.bad_characters = check_characters(shown, _MOST_ERRORS)
        self.tokens = list(lexer.scan(self.text))
        last = len(self.text.rstrip())
        if not self.tokens or self.tokens[-1].kind != "_NL":
            self.tokens.append(Token("_NL", last, last))
        self.tokens += [Token(END, last, last)] * 2
        self._restart(0)
        self.top = self.parser.states[:]
        self.declarers = self.keywords.intersection(self.parser.lookaheads())

    def _restart(self, at: int) -> None:
        self.parser = Parser(self.tables, self.start, self.source, _build)
        self.brackets: list[Token] = []
        # Where the current line began: its first token, and the parser's states and brackets.
        self.line: tuple[int, list[int], list[Token]] = at, self.parser.states[:], []

    def run(self) -> list[Diagnostic]:
        """Parse all tokens, and return the errors, of which a line has at most one."""
        at, errors = 0, dict(self.bad_characters)
        while at < len(self.tokens) - 1 and len(errors) < _MOST_ERRORS:
            if self._take(at):
                at += 1
                continue
            line_start = self.text.rfind("\n", 0, self.tokens[at].start) + 1
            errors.setdefault(line_start, self._describe(at))
            at = self._resume(at)
        return in_source_order(errors.values())

    def salvage(self) -> tuple[list[syntax.Declaration], list[Span]]:
        """Parse one declaration at a time, dropping each line or declaration that has an error."""
        bad = [x.span.start for x in self.bad_characters.values() if x.span]
        self.tokens = tokens = [
            x._replace(kind=UNKNOWN) if any(x.start <= at < x.end for at in bad) else x
            for x in self.tokens
        ]
        declarations: list[syntax.Declaration] = []
        skipped: list[Span] = []
        first = 0
        while tokens[first].kind != END:
            self._restart(at := first)
            while (self.line[0] == first or self.line[2]) and self._take(at):
                at += 1
            if self.line[0] > first and not self.line[2]:
                self.parser.feed(END, 0, 0)
                declarations += self.parser.tree
                first = at
                continue
            begin, end = self.line[0], self._line_end(at)
            is_unclosed = tokens[at].kind == END or (
                begin > first and self._starts_declaration(begin)
            )
            if len(skipped) == _MOST_SKIPPED:
                begin, end = first, len(tokens) - 3
            elif is_unclosed or not self._is_self_contained(end):
                begin, end = first, self._declaration_end(first)
            skipped.append(Span(self.source, tokens[begin].start, tokens[end].start))
            del tokens[begin : min(end + 1, len(tokens) - 2)]
        return declarations, skipped

    def _take(self, at: int) -> bool:
        """Feed one token to the parser. False if it is a syntax error."""
        parser, brackets = self.parser, self.brackets
        kind, start, end = self.tokens[at]
        if kind == "NAME":
            word, ahead = self.text[start:end], parser.lookaheads()
            may_be_keyword = word in self.keywords and word in ahead
            if may_be_keyword and ("NAME" not in ahead or self._is_keyword(word, at)):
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
        if kind in _OPENERS or kind == "_BLOCK":
            brackets.append(Token(kind, start, end))
            if len(brackets) > limits.NESTING:
                message = f"brackets are nested more than {limits.NESTING} deep"
                raise LimitError(
                    Diagnostic(message, Span(self.source, start, end)), limit="NESTING"
                )
        elif kind in _CLOSERS:
            brackets.pop()
        elif kind == "_NL":
            self.line = at + 1, parser.states[:], brackets[:]
        return True

    def _else_follows(self, at: int) -> bool:
        return self._word(at + 1) == "else"

    def _word(self, at: int) -> str:
        _, start, end = self.tokens[at]
        return self.text[start:end]

    def _is_keyword(self, word: str, at: int) -> bool:
        """Where both a keyword and a name could stand, the next tokens say which this is."""
        following = self.tokens[at + 1].kind
        match word:
            case "not":
                return True
            case "otherwise":
                return following == ":"
            case "state":  # `terminal state Goal`, against `terminal state in 1..3`
                is_named = following == "NAME" and self._word(at + 1) != "in"
                return is_named and self.tokens[at + 2].kind in ("_NL", "{")
            case "where":
                return following not in ("=", "_NL", ",", "[")
            case "states":
                return following != ","
            case "reward" | "cost" if following == "~":
                return True
        if following in ("'", "=", "+=", "~"):
            return False
        if word in _STEPS_WITH_BLOCKS or following == "NUMBER":
            return True
        if following == "NAME" and self._word(at + 1) not in _INFIX:
            return True
        return not self._starts_branch(at)

    def _starts_branch(self, at: int) -> bool:
        """Whether a colon comes before the step that begins here would end."""
        depth = 0
        for position in range(at + 1, len(self.tokens)):
            kind = self.tokens[position].kind
            if depth == 0 and (kind == ":" or kind in _STEP_ENDS):
                return kind == ":"
            depth += (kind in _OPENERS) - (kind in _CLOSERS)
        return False

    # Errors

    def _resume(self, at: int) -> int:
        """Where to go on after an error: at the next line, or else at the next declaration."""
        _, states, brackets = self.line
        at = self._line_end(at)
        if not self._is_self_contained(at):
            at, states, brackets = self._declaration_end(at), self.top, []
        if self.tokens[at + 1].kind == END:
            return len(self.tokens)
        self.parser.resume_from(states)
        self.brackets = brackets[:]
        self.line = at + 1, states, brackets
        return at + 1

    def _line_end(self, at: int) -> int:
        while self.tokens[at].kind not in ("_NL", END):
            at += 1
        return at

    def _declaration_end(self, at: int) -> int:
        while self.tokens[at].kind != END and not self._starts_declaration(at + 1):
            at += 1
        return at

    def _is_self_contained(self, end: int) -> bool:
        """Whether the current line closes what it opens, and heads no indented block."""
        first, _, brackets = self.line
        kinds = [token.kind for token in self.tokens[first:end]]
        is_balanced = not sum((kind in _OPENERS) - (kind in _CLOSERS) for kind in kinds)
        return is_balanced and (kinds[-1:] != [":"] or bool(brackets))

    def _starts_declaration(self, at: int) -> bool:
        start = self.tokens[at].start
        return self.text[start - 1 : start] == "\n" and self._word(at) in self.declarers

    def _describe(self, at: int) -> Diagnostic:
        from mdpc.lang.mdp.syntax_hints import syntax_error

        # The line is parsed again, since the offending token may have forced reductions.
        first, states, brackets = self.line
        self.parser.resume_from(states)
        self.brackets = brackets[:]
        for earlier in range(first, at):
            self._take(earlier)
        kind, start, end = self.tokens[at]
        # A declaration at the margin, inside a block, means that the block was never closed.
        opener, is_unclosed = None, kind == END or self._starts_declaration(at)
        if self.brackets and (self.brackets[-1].kind != "_BLOCK" or is_unclosed):
            opener = Span(self.source, self.brackets[-1].start, self.brackets[-1].end)
        return syntax_error(kind, Span(self.source, start, end), self.parser.expected(), opener)


# From the grammar's rules to nodes


def _build(match: tuple[str, list[Any], Span]) -> Any:
    kind, children, span = match
    if kind in _RULES:
        return _RULES[kind](span, *children)
    return syntax.Identifier(span) if kind == "NAME" else syntax.Operator(span, kind)


def _variadic(node: Callable[..., object], fixed: int = 0) -> Callable[..., object]:
    """For a node whose last field holds all children after the first `fixed`."""
    return lambda span, *children: node(span, *children[:fixed], children[fixed:])


def _chain(node: type[syntax.OperatorChain]) -> Callable[..., object]:
    return lambda span, *children: node(span, children[::2], children[1::2])


def _list(brackets: Literal["[]", "()", ""]) -> Callable[..., object]:
    return lambda span, *items: syntax.ListExpr(span, items, brackets)


def _parenthesised(_: Span, inner: syntax.Expression) -> syntax.Expression:
    inner.parentheses += 1
    return inner


def _if_step(span: Span, *children: Any) -> syntax.IfStep:
    pairs = zip(children[:-1:2], children[1::2], strict=True)
    arms = tuple(syntax.IfArm(test.span.to(body.span), test, body) for test, body in pairs)
    return syntax.IfStep(span, arms, children[-1])


# Each takes the span of a rule's match, and then its children.
_RULES: dict[str, Callable[..., object]] = {
    **dict.fromkeys(["spec", "names", "bindings", "arguments"], lambda _, *items: items),
    **dict.fromkeys(["lone_claim", "lone_value"], lambda _, node: node),
    # Declarations
    "const": syntax.ConstDecl,
    "param": syntax.ParamDecl,
    "interval": lambda span, left, low, _, high, right: syntax.IntervalNode(
        span, low, high, left.sign == "[", right.sign == "]"
    ),
    "enum": syntax.EnumDecl,
    "function": lambda span, name, names, body: syntax.FunctionDecl(span, name, names or (), body),
    "variable": syntax.VarDecl,
    "state": lambda span, mark, name, *actions: syntax.StateDecl(span, name, bool(mark), actions),
    "terminal_mark": lambda _: True,
    "terminal": syntax.TerminalDecl,
    "start_at": syntax.StartAtDecl,
    "start_steps": syntax.StartStepsDecl,
    "start_where": syntax.StartWhereDecl,
    "discount": syntax.DiscountDecl,
    "horizon": syntax.HorizonDecl,
    "entropy": syntax.EntropyDecl,
    "final_reward": syntax.FinalRewardDecl,
    "average_reward": syntax.AverageRewardDecl,
    "minimize_cost": syntax.MinimizeCostDecl,
    "measure": lambda span, *children: syntax.MeasureDecl(span, children[:-1], children[-1]),
    "require": syntax.RequireDecl,
    "observe": _variadic(syntax.ObserveDecl),
    "policy": _variadic(syntax.PolicyDecl, 1),
    "rule": syntax.PolicyLine,
    "action": lambda span, name, over, *rest: syntax.ActionDecl(span, name, over or (), *rest),
    "expect": syntax.ExpectDecl,
    # Steps
    "binding": syntax.Binding,
    "block": _variadic(syntax.BlockStep),
    "line": _variadic(syntax.StepLine),
    "branch": syntax.BranchHead,
    "otherwise": syntax.Otherwise,
    "goto": syntax.GotoStep,
    "reward": lambda span, tilde, amount: syntax.RewardStep(span, "reward", bool(tilde), amount),
    "cost": lambda span, tilde, amount: syntax.RewardStep(span, "cost", bool(tilde), amount),
    "end": syntax.EndStep,
    "stay": syntax.StayStep,
    "let": syntax.LetStep,
    "assign": syntax.AssignStep,
    "accumulate": syntax.AccumulateStep,
    "draw": syntax.DrawStep,
    "if": _if_step,
    "for": syntax.ForStep,
    "while": syntax.WhileStep,
    # Claims
    "claim": _variadic(syntax.ClaimNode, 1),
    "margin": syntax.MarginClause,
    "under": syntax.UnderClause,
    "fully_observed": syntax.FullyObservedClause,
    "at_step": syntax.AtStepClause,
    "with": _variadic(syntax.WithClause),
    "for_all": _variadic(syntax.ForAllClause),
    "for_all_states": syntax.ForAllStatesClause,
    # Expressions
    "conditional": syntax.ConditionalExpr,
    "disjunction": _variadic(syntax.OrExpr),
    "conjunction": _variadic(syntax.AndExpr),
    "logical_not": syntax.NotExpr,
    "comparison": _chain(syntax.ComparisonExpr),
    "comparator": lambda span, *words: syntax.Operator(span, " ".join(x.sign for x in words)),
    "range": syntax.RangeExpr,
    "sum": _chain(syntax.SumExpr),
    "product": _chain(syntax.ProductExpr),
    "signed": syntax.SignedExpr,
    "power": syntax.PowerExpr,
    "index": syntax.IndexExpr,
    "number": lambda span, _: syntax.NumberLiteral(span),
    "string": lambda span, _: syntax.StringLiteral(span),
    "name": lambda span, _: syntax.NameExpr(span),
    "next": syntax.PrimedExpr,
    "call": lambda span, function, arguments: syntax.CallExpr(span, function, arguments or ()),
    "call_over": syntax.ReductionExpr,
    "keyword": syntax.NamedArgument,
    "qualified": _variadic(syntax.QualifiedExpr, 1),
    "parenthesised": _parenthesised,
    "list": _list("[]"),
    "tuple": _list("()"),
    "key": _list(""),
    "set": _variadic(syntax.SetExpr),
    "table": _variadic(syntax.TableExpr),
    "pair": syntax.TableEntry,
    "list_over": syntax.ListComprehension,
    "set_over": syntax.SetComprehension,
    "table_over": syntax.TableComprehension,
    "generator": _variadic(syntax.ForClauses),
    "clause": syntax.ForClause,
}
