"""Equations as plain text, as LaTeX and as sympy objects."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from flint import fmpq

from mdpc.base.numbers.derived import Derived
from mdpc.base.numbers.numerals import show, to_float
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite, to_sympy
from mdpc.explanation.bellman import Equation, Extreme, Product, Sum, Tree, Unknown
from mdpc.explanation.coefficients import Varying
from mdpc.render.columns import align, width
from mdpc.render.text import GREEK_NAMES
from mdpc.symbolic.notation import PlainNotation, SympyNotation, letter_for

_WIDEST = 100
# Stands for the action that a maximum ranges over. No real one has an empty name.
_ANY = ""
_LONGEST_FRACTION = 11
_TEX_ESCAPES = {
    **{c: "\\" + c for c in "#$%&_{}"},
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
}
_TEX_SIGNS = {
    **{c: c for c in "<>|["},
    "−": "-",
    "≈": r"\approx",
    "∞": r"\infty",
    "…": r"\dots",
    "→": r"\to",
    "·": r"\cdot",
}


def exact_numeral(number: Any) -> str | None:
    """`0.8` or `1/3`; None if the number is rounded, irrational, or too long to read."""
    if isinstance(number, Infinite) or (isinstance(number, float) and math.isinf(number)):
        return "∞" if number > 0 else "-∞"
    if isinstance(number, float | Derived):
        return "0" if isinstance(number, float) and number == 0 else None
    shown, fraction = show(number), str(fmpq(number))
    if "≈" not in shown and len(shown) <= _LONGEST_FRACTION:
        return shown
    return fraction if len(fraction) <= _LONGEST_FRACTION or "/" not in fraction else None


def numeral(number: Any) -> str:
    rounded = number if isinstance(number, float) else to_float(number)
    return (exact_numeral(number) or f"{rounded:.6g}").replace("-", "−")


def is_rounded(tree: Tree) -> bool:
    if isinstance(tree, Sum | Product | Extreme):
        return any(map(is_rounded, tree.parts))
    return not isinstance(tree, tuple | str) and exact_numeral(tree) is None


class Text:
    """A string in a tree stands for what is left out."""

    minus, dot, about, brackets = "−", "·", "≈", "()"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __call__(self, tree: Tree) -> str:
        match tree:
            case Unknown():
                return self.unknown(tree)
            case Varying(form):
                return self.varying(form)
            case Sum(parts):
                first, *rest = map(self, parts)
                signed = (
                    f"{self.minus} {x[1:].strip()}" if x[0] == self.minus else f"+ {x}"
                    for x in rest
                )
                return " ".join([first, *signed])
            case Product([int(-1), fmpq() as number]) if number >= 0:
                return self.minus + self(number)
            case Product(parts):
                sign = self.minus * (type(parts[0]) is int and parts[0] == -1)
                factors = [self._factor(x, at == 0) for at, x in enumerate(parts)][bool(sign) :]
                return sign + self.dot.join(factors)
            case Extreme(name, [Unknown("Q") as first, _, _, *_]):
                return f"{self.function(name)}_a {self.unknown(first._replace(action=_ANY))}"
            case Extreme(name, parts):
                return self.function(name) + self.enclosed(", ".join(map(self, parts)))
        return self.words(tree) if isinstance(tree, str) else self.number(tree)

    def _factor(self, tree: Tree, is_first: bool) -> str:
        text = self(tree)
        is_loose = isinstance(tree, Sum) or (text[0] == self.minus and not is_first)
        return self.enclosed(text) if is_loose or self.is_loose(tree, text) else text

    def is_loose(self, tree: Tree, text: str) -> bool:
        """Whether a coefficient needs brackets in a product."""
        if isinstance(tree, Varying):
            return "/" in text or _has_bare_space(text)
        return not isinstance(tree, tuple) and "/" in text

    def enclosed(self, text: str) -> str:
        return self.brackets[0] + text + self.brackets[1]

    def function(self, name: str) -> str:
        return name

    def words(self, text: str) -> str:
        return text

    def number(self, number: Any) -> str:
        return numeral(number)

    def unknown(self, unknown: Unknown) -> str:
        letter, state, action, step = unknown
        below = "" if step is None else f"_{{{step}}}" if step == "t+1" else f"_{step}"
        about = state if action is None else f"{state}, {action or 'a'}"
        return f"{letter}{below}({about})"

    def varying(self, form: Any) -> str:
        if isinstance(form, Formula):
            return str(PlainNotation(self.names)(form))
        letters = {x: type(x)(letter_for(x.name, self.names)) for x in form.free_symbols}
        return str(form.xreplace(letters)).replace("**", "^").replace("*", "·").replace("-", "−")

    def relations(self, equation: Equation) -> list[str]:
        """The sign before each side but the first."""
        rounded = list(map(is_rounded, equation.sides))
        return [self.about if any(rounded[at : at + 2]) else "=" for at in range(len(rounded) - 1)]

    def equation(self, equation: Equation) -> str:
        left, *rest = map(self, equation.sides)
        pairs = zip(self.relations(equation), rest, strict=True)
        parts, last = [left, *(f"{sign} {side}" for sign, side in pairs)], equation.sides[-1]
        if isinstance(last, fmpq) and "/" in numeral(last):
            parts += [self.about, self(to_float(last))]
        return " ".join(parts)

    def lines(self, equation: Equation) -> list[str]:
        """A long maximum takes a line per action."""
        line, (left, right, *rest) = self.equation(equation), equation.sides
        if width(line) <= _WIDEST or rest or not isinstance(right, Extreme):
            return [line]
        rows = [[f"  {x}:", self(y)] for x, y in zip(right.actions, right.parts, strict=True)]
        return [f"{self(left)} {self.relations(equation)[0]} {right.name} of", *align(rows)]


def _has_bare_space(text: str) -> bool:
    depth = 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == " " and depth == 0:
            return True
    return False


class Latex(Text):
    minus, dot, about = "-", r" \cdot ", r"\approx"

    @cached_property
    def _algebra(self) -> "Algebra":
        return Algebra(self.names)

    def is_loose(self, tree: Tree, text: str) -> bool:
        return isinstance(tree, Varying) and bool(self._algebra(tree).is_Add)

    def enclosed(self, text: str) -> str:
        return rf"\left({text}\right)"

    def function(self, name: str) -> str:
        return "\\" + name

    def words(self, text: str) -> str:
        return r"\dots" if text == "…" else latex_name(text)

    def number(self, number: Any) -> str:
        text = numeral(number).replace("−", "-").replace("∞", r"\infty")
        if "/" in text:
            top, bottom = text.lstrip("-").split("/")
            return "-" * text.startswith("-") + rf"\frac{{{top}}}{{{bottom}}}"
        digits, _, exponent = text.partition("e")
        return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else text

    def unknown(self, unknown: Unknown) -> str:
        letter, state, action, step = unknown
        about = ", ".join(latex_name(x) if x else "a" for x in (state, action) if x is not None)
        return f"{letter}{'' if step is None else f'_{{{step}}}'}({about})"

    def varying(self, form: Any) -> str:
        import sympy

        expression = self._algebra(Varying(form))
        names = {x: _latex_symbol(x.name, self.names) for x in expression.free_symbols}
        return str(sympy.latex(expression, symbol_names=names))

    def lines(self, equation: Equation) -> list[str]:
        """For an `aligned` environment."""
        left = self(equation.sides[0])
        return [f"{left} &{self.equation(equation)[len(left) + 1 :]}"]

    def aligned(self, equations: Sequence[Equation]) -> str:
        lines = (line for equation in equations for line in self.lines(equation))
        return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"


def latex_prose(text: str) -> str:
    """Outside a formula."""
    in_math = _TEX_ESCAPES | _TEX_SIGNS | {c: "\\" + name for c, name in GREEK_NAMES.items()}
    runs = ((is_math, "".join(run)) for is_math, run in groupby(text, in_math.__contains__))
    parts = (f"${' '.join(map(in_math.__getitem__, x))}$" if is_math else x for is_math, x in runs)
    return "".join(parts).replace("--", "-{}-")


def latex_name(name: str) -> str:
    """Special characters are set between the stretches of text, as both LaTeX and the browsers'
    renderers of it allow."""
    spelt = "".join(f"}}{_TEX_ESCAPES[c]}\\text{{" if c in _TEX_ESCAPES else c for c in name)
    return rf"\text{{{spelt}}}".replace(r"\text{}", "")


def _latex_symbol(name: str, names: Sequence[str]) -> str:
    letter = letter_for(name, names)
    if letter in GREEK_NAMES:
        return "\\" + GREEK_NAMES[letter]
    return name if len(name) == 1 and name.isascii() and name.isalpha() else latex_name(name)


class Algebra:
    """Trees as sympy expressions. An unknown is a Symbol with a name such as `V(A)`."""

    def __init__(self, names: Sequence[str]) -> None:
        import sympy

        self._sympy, self._notation, self._text = sympy, SympyNotation(names), Text(names)

    def __call__(self, tree: Tree) -> Any:
        sympy = self._sympy
        match tree:
            case Unknown():
                return sympy.Symbol(self._text(tree))
            case Varying(form):
                return self._notation(form) if isinstance(form, Formula) else form
            case Sum(parts):
                return sympy.Add(*map(self, parts))
            case Product(parts):
                return sympy.Mul(*map(self, parts))
            case Extreme(name, parts):
                return getattr(sympy, name.title())(*map(self, parts), evaluate=False)
        return sympy.Float(tree) if isinstance(tree, float) else to_sympy(tree)

    def equation(self, equation: Equation) -> Any:
        return self._sympy.Eq(*map(self, equation.sides[:2]), evaluate=False)
