"""Equations printed as plain text, as LaTeX and as sympy objects, and as blocks of a document."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from flint import fmpq

from mdpc.base.numbers.derived import Derived, Number
from mdpc.base.numbers.numerals import show, to_float
from mdpc.base.numbers.rational_functions import Formula
from mdpc.base.numbers.reals import Infinite, to_sympy
from mdpc.explanation.bellman import (
    Equation,
    Extremum,
    Function,
    LinearSystem,
    Product,
    Sum,
    SymbolicCoefficient,
    Tree,
    Unknown,
)
from mdpc.render.blocks import Math
from mdpc.render.columns import align, width
from mdpc.render.text import GREEK_NAMES, TEX_ESCAPES
from mdpc.symbolic.notation import PlainNotation, SympyNotation, letter_for

if TYPE_CHECKING:
    from sympy import Eq, Expr

_WIDEST = 100
# Stands for the action that a maximum ranges over. No real one has an empty name.
_ANY = ""
_LONGEST_FRACTION = 11
_IN_LATEX = {
    "max_a'": r"\max_{a'}",
    "max_a": r"\max_a",
    "min_a'": r"\min_{a'}",
    "min_a": r"\min_a",
    "Σ_s'": r"\sum_{s'}",
    "Σ_a'": r"\sum_{a'}",
    "Σ_a": r"\sum_a",
    "max_π": r"\max_π",
    "min_π": r"\min_π",
    "α": r"\alpha ",
    "log": r"\log",
    "exp": r"\exp",
    "γ": r"\gamma ",
    "π": r"\pi",
    "|": r"\mid",
    "−": "-",
    "⁻¹": "^{-1}",
    ", so ": r", \text{ so } ",
}


def exact_numeral(number: Number) -> str | None:
    """`0.8` or `1/3`; None if the number is rounded, irrational, or too long to read."""
    if isinstance(number, Infinite) or (isinstance(number, float) and math.isinf(number)):
        return "∞" if number > 0 else "-∞"
    if isinstance(number, float | Derived):
        return "0" if isinstance(number, float) and number == 0 else None
    shown, fraction = show(number), str(fmpq(number))
    if "≈" not in shown and len(shown) <= _LONGEST_FRACTION:
        return shown
    return fraction if len(fraction) <= _LONGEST_FRACTION or "/" not in fraction else None


def numeral(number: Number) -> str:
    rounded = number if isinstance(number, float) else to_float(number)
    return (exact_numeral(number) or f"{rounded:.6g}").replace("-", "−")


def is_rounded(tree: Tree) -> bool:
    if isinstance(tree, Sum | Product | Extremum | Function):
        return any(map(is_rounded, tree.parts))
    return not isinstance(tree, tuple | str) and exact_numeral(tree) is None


class TextPrinter:
    """Prints expression trees as plain text. A string in a tree stands for what is left out."""

    minus, dot, about, brackets = "−", "·", "≈", "()"

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names

    def __call__(self, tree: Tree) -> str:
        match tree:
            case Unknown():
                return self.unknown(tree)
            case SymbolicCoefficient(function):
                return self.coefficient(function)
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
            case Extremum(name, [Unknown("Q") as first, _, _, *_]):
                return f"{self.function(name)}_a {self.unknown(first._replace(action=_ANY))}"
            case Extremum(name, parts):
                return self.function(name) + self.enclosed(", ".join(map(self, parts)))
            case Function(name, [top, bottom]) if bottom != 1:
                quotient = f"{self._factor(top, True)}/{self._factor(bottom, False)}"
                return self.function(name) + self.enclosed(quotient)
            case Function(name, [argument, *_]):
                return self.function(name) + self.enclosed(self(argument))
        return self.words(tree) if isinstance(tree, str) else self.number(tree)

    def _factor(self, tree: Tree, is_first: bool) -> str:
        text = self(tree)
        needs_brackets = isinstance(tree, Sum) or (text[0] == self.minus and not is_first)
        return self.enclosed(text) if needs_brackets or self.needs_brackets(tree, text) else text

    def needs_brackets(self, tree: Tree, text: str) -> bool:
        """Whether a coefficient needs brackets in a product."""
        if isinstance(tree, SymbolicCoefficient):
            return "/" in text or _has_bare_space(text)
        return not isinstance(tree, tuple) and "/" in text

    def enclosed(self, text: str) -> str:
        return self.brackets[0] + text + self.brackets[1]

    def function(self, name: str) -> str:
        return name

    def words(self, text: str) -> str:
        return text

    def number(self, number: Number) -> str:
        return numeral(number)

    def unknown(self, unknown: Unknown) -> str:
        letter, state, action, step = unknown
        below = "" if step is None else f"_{{{step}}}" if step == "t+1" else f"_{step}"
        about = state if action is None else f"{state}, {action or 'a'}"
        return f"{letter}{below}({about})"

    def coefficient(self, function: "Formula | Expr") -> str:
        if isinstance(function, Formula):
            return PlainNotation(self.names)(function)
        letters = {x: type(x)(letter_for(x.name, self.names)) for x in function.free_symbols}
        return (
            str(function.xreplace(letters)).replace("**", "^").replace("*", "·").replace("-", "−")
        )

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
        """One line or, for a long maximum, a line for each action."""
        line, (left, right, *rest) = self.equation(equation), equation.sides
        if width(line) <= _WIDEST or rest or not isinstance(right, Extremum):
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


class LatexPrinter(TextPrinter):
    minus, dot, about = "-", r" \cdot ", r"\approx"

    @cached_property
    def _algebra(self) -> "SympyPrinter":
        return SympyPrinter(self.names)

    def needs_brackets(self, tree: Tree, text: str) -> bool:
        return isinstance(tree, SymbolicCoefficient) and bool(self._algebra(tree).is_Add)

    def enclosed(self, text: str) -> str:
        return rf"\left({text}\right)"

    def function(self, name: str) -> str:
        return "\\" + name

    def words(self, text: str) -> str:
        return r"\dots" if text == "…" else latex_name(text)

    def number(self, number: Number) -> str:
        text = numeral(number).replace("−", "-").replace("∞", r"\infty")
        if "/" in text:
            top, bottom = text.lstrip("-").split("/")
            return "-" * text.startswith("-") + rf"\frac{{{top}}}{{{bottom}}}"
        digits, _, exponent = text.partition("e")
        return rf"{digits} \times 10^{{{int(exponent)}}}" if exponent else text

    def unknown(self, unknown: Unknown) -> str:
        letter, state, action, step = unknown
        about = ", ".join(latex_name(x) if x else "a" for x in (state, action) if x is not None)
        letter = r"\pi" if letter == "π" else letter
        return f"{letter}{'' if step is None else f'_{{{step}}}'}({about})"

    def coefficient(self, function: "Formula | Expr") -> str:
        import sympy

        expression = self._algebra(SymbolicCoefficient(function))
        names = {x: _latex_symbol(x.name, self.names) for x in expression.free_symbols}
        return str(sympy.latex(expression, symbol_names=names))

    def lines(self, equation: Equation) -> list[str]:
        """For an `aligned` environment."""
        left = self(equation.sides[0])
        return [f"{left} &{self.equation(equation)[len(left) + 1 :]}"]


def latex_name(name: str) -> str:
    """A name in math mode. Special characters go between runs of text, which LaTeX and the
    browsers' renderers both allow."""
    spelt = "".join(f"}}{TEX_ESCAPES[c]}\\text{{" if c in TEX_ESCAPES else c for c in name)
    return rf"\text{{{spelt}}}".replace(r"\text{}", "")


def _latex_symbol(name: str, names: Sequence[str]) -> str:
    letter = letter_for(name, names)
    if letter in GREEK_NAMES:
        return "\\" + GREEK_NAMES[letter]
    return name if len(name) == 1 and name.isascii() and name.isalpha() else latex_name(name)


class SympyPrinter:
    """Trees as sympy expressions. An unknown is a Symbol with a name such as `V(A)`."""

    def __init__(self, names: Sequence[str]) -> None:
        import sympy

        self._sympy, self._notation, self._text = sympy, SympyNotation(names), TextPrinter(names)

    def __call__(self, tree: Tree) -> "Expr":
        sympy = self._sympy
        match tree:
            case Unknown():
                return sympy.Symbol(self._text(tree))
            case SymbolicCoefficient(function):
                return self._notation(function) if isinstance(function, Formula) else function
            case Sum(parts):
                return sympy.Add(*map(self, parts))
            case Product(parts):
                return sympy.Mul(*map(self, parts))
            case Extremum(name, parts):
                return getattr(sympy, name.title())(*map(self, parts), evaluate=False)
            case Function(name, [top, *bottom]):
                return getattr(sympy, name)(self(top) / self(Product(bottom)))
        return sympy.Float(tree) if isinstance(tree, float) else to_sympy(tree)

    def equation(self, equation: Equation) -> "Eq":
        return self._sympy.Eq(*map(self, equation.sides[:2]), evaluate=False)


class GeneralFormula(Math):
    """Equations that hold for any model, given as plain text."""

    def __init__(self, *lines: str) -> None:
        self._lines = lines

    def lines(self) -> Sequence[str]:
        return self._lines

    def formulas(self) -> Iterator[str]:
        lines = [line.replace(" = ", " &= ", 1) for line in self._lines]
        for plain, typeset in _IN_LATEX.items():
            lines = [line.replace(plain, typeset) for line in lines]
        yield _aligned(lines)


class EquationBlock(Math):
    def __init__(self, equations: Sequence[Equation], names: Sequence[str]) -> None:
        self.equations, self._names = equations, names

    def lines(self) -> Iterator[str]:
        return (line for x in self.equations for line in TextPrinter(self._names).lines(x))

    def formulas(self) -> Iterator[str]:
        latex = LatexPrinter(self._names)
        yield _aligned([line for x in self.equations for line in latex.lines(x)])


class MatrixBlock(Math):
    """The matrix P and the vector r, with a row for each state."""

    def __init__(self, system: LinearSystem, names: Sequence[str]) -> None:
        self.system, self._names = system, names

    def lines(self) -> list[str]:
        text, (states, matrix, rewards, _) = TextPrinter(self._names), self.system
        rows = zip(states, matrix, rewards, strict=True)
        body = [[state, *map(text, row), "│", text(reward)] for state, row, reward in rows]
        return align([["P", *states, "", "r"], *body])

    def formulas(self) -> Iterator[str]:
        latex, (states, matrix, rewards, _) = LatexPrinter(self._names), self.system

        def array(rows: Sequence[Sequence[Tree]]) -> str:
            # Not `pmatrix`, which takes at most ten columns.
            body = " \\\\ ".join(" & ".join(map(latex, row)) for row in rows)
            return rf"\left(\begin{{array}}{{{'c' * len(rows[0])}}} {body} \end{{array}}\right)"

        named = {"s": [[x] for x in states], "P": matrix, "r": [[x] for x in rewards]}
        yield ", \\quad\n".join(f"{name} = {array(rows)}" for name, rows in named.items())


def _aligned(lines: Sequence[str]) -> str:
    return "\\begin{aligned}\n" + " \\\\\n".join(lines) + "\n\\end{aligned}"
