"""Explains a syntax error: a common mistake by name, and otherwise what was expected."""

import re
from collections.abc import Collection

from mdpc.base.diagnostics import Diagnostic, Span, listing, suggest

_BROKEN_LINE = "an expression goes on over a line break only inside `( )`"
_STEP_ON_CONDITION = "a step that depends on a condition is written `if CONDITION { … }`"
# Each pattern is tried on the line, and counts if it touches the offending token.
_COMMON_MISTAKES = (
    (r"^\s*```.*", "remove this line, which marks a code block in Markdown"),
    (r"^\s*(?://|/\*|--|%).*", "a comment starts with `#`"),
    (
        r"(?<![\w.])([1-9]\d{0,2}),(\d{3})(?![\d.])\s*\S?",
        r"a number has no commas: type `\1\2`, or `\1.\2` for a decimal",
    ),
    (r"(?<![\w.])(\d+),(\d+)(?![\d.])\s*\S?", r"a decimal is written with a point: type `\1.\2`"),
    (r"(?<![\w.])(\d+)\.(?![\d.])", r"a decimal point needs a digit after it: type `\1.0`"),
    (r"\.\.\.", "a range has two dots: `0..5`"),
    (r"\b(\w+)'\s*==[^:{]*$", r"`==` compares; to set the next value, type `\1' =`"),
    (r"\b(reward|cost)\s*[-+]=", r"each `\1` step adds to the total: type `\1 …`"),
    (r"\b(\w+'?)\s*([-+*/])=", r"there is no `\2=`: type `\1 = \1 \2 …`"),
    (r"\b(\w+'?)([-+])\2\s*\S?", r"there is no `\2\2`: type `\1 = \1 \2 1`"),
    (r"\b(\w+)\[([^\[\]]*)\]'", r"the prime goes before the index: type `\1'[\2]`"),
    (r"\b(\w+)`", r"the next value is marked with a straight quote: type `\1'`"),
    (r"\*\*", "a power is written with `^`"),
    (r"&&?", "type `and`"),
    (r"\|\|?", "type `or`"),
    (r"!(?!=)", "type `not`"),
    (r"=<", "type `<=`"),
    (r"<>", "type `!=`"),
    (r"[-=]>", "a branch is written `0.8: goto B`, and at least is `>=`"),
    (r":=", "type `=`"),
    (r"\?", "a choice between values is written `A if CONDITION else B`"),
    (r";", "steps are separated by commas or lines"),
    (r"\belif\b.*", "type `else if`"),
    (r"\b(?:else|default)\s*:\s*\S", "the branch or line for what is left is `otherwise:`"),
    (r"(?<![\w\]])'[^']*'", 'a string is written in double quotes: `"text"`'),
    (r'^[^"]*(?:"[^"]*"[^"]*)*?(?P<at>"[^"]*$)', "this string is not closed on its line"),
    (r"\b(\d+(?:\.\d+)?)%\s*\S?", r"a percentage is written as a number: type `\1/100`"),
    (r"(?<![\w.])(\d+(?:\.\d+)?)([^\W\d]\w*)", r"a product needs its sign: type `\1 * \2`"),
    (r"[\d)]\(", "a product needs its sign, as in `2 * (x + 1)`"),
    (
        r"\blet\s+(?:\(|\w+\s*,)",
        "each `let` makes one name; take a pair apart with `[0]` and `[1]`",
    ),
    (r"\b(?:end|stay)\s+if\b", _STEP_ON_CONDITION),
    (r"\blet\s+(\w+)\s*~", r"a draw makes its own name: type `\1 ~ …` without `let`"),
    (r"\bwhile\b(?:(?!\bmax\s).)*?(?P<at>\{)", "a loop needs a bound: `while … max 100 { … }`"),
    (r"^\s*(?:action|state|policy|if|else|for|while)\b.*:\s*$", "a block goes in braces: `{ … }`"),
    (r"\b(reward|cost|goto)\s*:\s*\S+.*", r"no sign follows `\1`: type `\1 …`"),
    (r":\s*$", "a branch's steps go on its line, or in braces: `0.8: { … }`"),
    (r"^\s*(discount|horizon|entropy|terminal|start)\s*[=:]", r"no sign follows `\1`: type `\1 …`"),
    (r"^\s*var\s+(\w+)\s*(?P<at>[:=,]|$)", r"each variable has a line such as `var \1 in 0..9`"),
    (r"^\s*var\s+(\w+).*\bin\b.*(?P<at>=|\binit\b)", r"its first value goes in `start \1 = …`"),
    (r"^\s*param\s+\w+[^=]*(?P<at>$)", "a parameter needs a default value: add `= …`"),
    (r"^\s*final\s+cost", "write `final reward -(…)`"),
    (
        r"^\s*(?:maximi[sz]e|minimi[sz]e\s+reward).*",
        "rewards are always maximised; use `cost`",
    ),
    (r"^\s*(?:terminal\s+)?state\s+\w+\s*,", "each state is declared on a line of its own"),
    (r"^\s*action\s+\w+\s*(?P<at>if\b)", "an action's condition follows `when`"),
    (r"^\s*(?:action|state)\s+\w+(?P<at>-)", "a name has no hyphen: type `_`"),
    (
        r"^\s*(?:action|state)\s+\w+\s+(?P<at>(?!when)\w)[\w ]*\{",
        "a name is one word: join with `_`",
    ),
    (r"^\s*state\s+(\d+)", r"a name cannot begin with a digit: type `s\1`"),
    (r"(?:[-+*/=]|\band|\bor)\s*(?P<at>$)", _BROKEN_LINE),
    (r"^\s*(?:[-+*/]|and\b|or\b)[^:]*$", _BROKEN_LINE),
)
_STEPS = ("goto", "reward", "cost", "end", "stay", "let", "if", "for", "while", "otherwise")
_NAMES = {"NAME": "a name", "_NL": "the end of the line", "_BLOCK": "`{`", "$END": "nothing more"}
_OPERATORS = frozenset(
    [*"+-*/%^<>[", "//", "..", "==", "!=", "<=", ">=", "in", "not", "and", "or", "if", "'", "("]
)
_REACH = 200


def syntax_error(
    kind: str, span: Span, expected: Collection[str], opener: Span | None
) -> Diagnostic:
    """`opener` is the innermost bracket still open."""
    text = span.source.text
    found = f"`{span.text[:_REACH]}`"
    if kind in ("_NL", "$END"):
        found = "end of line" if kind == "_NL" else "end of file"
        span = Span(span.source, span.start, span.start)
    column = min(span.column - 1, _REACH)
    line = text[span.start - column : span.start + _REACH].partition("\n")[0]
    line = line[:column] + line[column:].partition("#")[0]
    notes = _common_mistake(line, column) or _advice(
        kind, span.text, expected, line[:column], line[column:]
    )
    if opener is not None and (opener.line != span.line or kind == "$END"):
        notes = (*notes, f"the `{opener.text}` on line {opener.line} is still open")
    return Diagnostic(f"unexpected {found}", span, notes)


def _common_mistake(line: str, column: int) -> tuple[str, ...]:
    """A group called `at` narrows the part that must touch the token."""
    for pattern, advice in _COMMON_MISTAKES:
        for match in re.finditer(pattern, line):
            start, end = match.span("at" if "at" in match.re.groupindex else 0)
            if start <= column <= end:
                return (match.expand(advice),)
    return ()


def _advice(
    kind: str, word: str, expected: Collection[str], before: str, rest: str
) -> tuple[str, ...]:
    keywords = [x for x in expected if x.isidentifier() and x.islower() and x not in _OPERATORS]
    if kind == "=" and "==" in expected:
        return ("`=` sets a value; to compare, type `==`",)
    if (kind == "{" and not before.strip()) or (kind == "_NL" and "_BLOCK" in expected):
        return ("a block opens with `{` on the same line as its heading",)
    if kind == "}" and "}" not in expected and "_NL" in expected:
        return ("there is no `{` for this to close",)
    if "action" in expected and (word in _STEPS or kind == "NUMBER"):
        return ("steps go inside an action: `action NAME { … }`",)
    if "const" in expected:
        if re.match(r"\w+\s*=", rest):
            return (f"declare it: `const {word} = …` or `param {word} = …`",)
        wanted = "expected a declaration, such as `const`, `var`, `state`, `action` or `discount`"
        return (*suggest(word, keywords), wanted)
    if "goto" in expected:
        return ("expected a step, such as `goto B`, `x' = …`, `reward …` or `end`",)
    if ":" in expected and (first := re.search(r"(?:^|[,{:])\s*([^\W\d]\w*)[^,{:]*$", before)):
        if near := suggest(first[1], _STEPS):
            return (f"`{first[1]}` does not begin a step", *near)
        return ("expected a step, such as `goto B`, `x' = …` or `0.8: reward 1`",)
    if "NUMBER" in expected:
        return ("expected an expression",)
    if "else" in expected and "_NL" not in expected:
        return ("expected `else`, as in `A if CONDITION else B`", _STEP_ON_CONDITION)
    if "," in expected and "_NL" not in expected and not before.strip() and word not in _STEPS:
        return ("a comma or a closing bracket is missing from the line above",)
    if word in _STEPS and "," in expected and "_NL" in expected:
        return ("steps are separated by commas or lines",)
    shown = [k for k in expected if k not in (*_OPERATORS, "=")] if "*" in expected else expected
    *options, last = sorted({_NAMES.get(kind, f"`{kind}`") for kind in shown}) or ["an operator"]
    near = suggest(word, keywords) if word.isidentifier() else ()
    return (*near, f"expected {listing(options)} or {last}" if options else f"expected {last}")
