"""Random well-typed expressions, each as spec text and as a plain Python function."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

CONDITIONAL, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGNED, POWER, ATOM = range(10)
COLOURS = ["red", "green", "blue"]
PRELUDE = """\
enum Colour {red, green, blue}
const STEP = {red: -1, green: 0, blue: 2}
const NEXT = {red: green, green: blue, blue: red}
const GRID = [[3, -1, 4], [1, 5, -9]]
const RATE = [0.25, 1, 2/3]
const SPARSE = {0: 0.5, 7: 3, -2: 1/7}
const MAP = ["S.H", ".G."]
const SQUARES = [n * n for n in 0..4]
const LAW = {0: 0.2, 1: 0.5, 3: 0.3}
def gap(a, b) = abs(a - b)
def blend(a, b) = (gap(a, b) + b) / 2
def second(items) = items[1]
"""
_STEP = dict(zip(COLOURS, [-1, 0, 2], strict=True))
_GRID = [[3, -1, 4], [1, 5, -9]]
_RATE = [Fraction(1, 4), 1, Fraction(2, 3)]
_SPARSE = {0: Fraction(1, 2), 7: 3, -2: Fraction(1, 7)}
_ORDERS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


class Invalid(Exception):
    """The spec does something that the language refuses."""


class Term(NamedTuple):
    text: str
    value: Callable[[dict], Any]
    level: int = ATOM

    def at(self, level):
        """The text, in brackets only if an operator of this level needs them."""
        return self.text if self.level >= level else f"({self.text})"


def constant(text, value=None):
    value = Fraction(text) if value is None else value
    level = PRODUCT if "/" in text else SIGNED if text[0] == "-" else ATOM
    return Term(text, lambda _: value, level)


def whole(number):
    return constant(str(number), number)


def name(text):
    return Term(text, lambda env: env[text])


def call(template, function, *parts):
    return Term(
        template.format(*(part.text for part in parts)),
        lambda env: function(*(part.value(env) for part in parts)),
    )


def infix(sign, function, level, left, right):
    tighter = level + (level == COMPARISON)
    text = f"{left.at(tighter)} {sign} {right.at(level + 1)}"
    return Term(text, lambda env: function(left.value(env), right.value(env)), level)


def item(items, index):
    if not 0 <= index < len(items):
        raise Invalid
    return items[index]


def _quotient(dividend, divisor):
    if divisor == 0:
        raise Invalid
    return Fraction(dividend) / divisor


class Terms:
    """`names` maps each name in scope to its kind: int, number, bool, colour, or an array such as
    ("int", 2). `risk` is the chance that an operation is left unguarded, so that it may fail."""

    def __init__(self, random: Random, risk: float, is_irrational: bool):
        self.random, self.risk, self.is_irrational = random, risk, is_irrational
        self.count = 0

    def fresh(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def of(self, kind, names, depth=2):
        if depth <= 0 or self.random.random() < 0.2:
            return self._leaf(kind, names)

        def part(kind=kind, more=None):
            return self.of(kind, names | (more or {}), depth - 1)

        if self.random.random() < 0.12:
            yes, test, no = part(), part("bool"), part()
            text = f"{yes.at(OR)} if {test.at(OR)} else {no.text}"
            return Term(text, lambda e: (yes if test.value(e) else no).value(e), CONDITIONAL)
        return self.random.choice(getattr(self, f"_{kind}s")(part))()

    def below(self, term, size):
        """An index under `size`."""
        is_bare = self.random.random() < self.risk
        return term if is_bare else infix("%", operator.mod, PRODUCT, term, whole(size))

    def chance(self, names):
        """A probability, which may be 0 or 1, or rest on a parameter."""
        match self.random.randrange(5):
            case 0:
                return name(self.random.choice("pq"))
            case 1:
                top = self.below(self.of("int", names, 1), 4)
                return infix("/", _quotient, PRODUCT, top, whole(3))
            case 2:
                test = self.of("bool", names, 1)
                text = f"1 - p if {test.at(OR)} else p * q"
                return Term(
                    text, lambda e: 1 - e["p"] if test.value(e) else e["p"] * e["q"], CONDITIONAL
                )
        return constant(self.random.choice(["0.5", "1/3", "0.1", ".75", "2e-1", "1", "0"]))

    def amount(self, names):
        """A reward."""
        plain = self.of("number", names)
        if self.is_irrational and self.random.random() < 0.4:
            template, function = self.random.choice(
                [
                    ("sqrt(abs({}))", lambda x: math.sqrt(abs(x))),
                    ("exp(clamp({}, -2, 2))", lambda x: math.exp(max(-2, min(2, x)))),
                    ("log(1 + abs({}))", lambda x: math.log(1 + abs(x))),
                    ("abs({})^1.5", lambda x: abs(x) ** 1.5),
                ]
            )
            return call(template, function, plain)._replace(level=POWER)
        if self.random.random() < 0.2:
            return infix("*", operator.mul, PRODUCT, plain, name("p"))
        return plain

    def _leaf(self, kind, names):
        random, kinds = self.random, ("int", "number") if kind == "number" else (kind,)
        options = [name(text) for text, own in names.items() if own in kinds]
        for text, own in names.items():
            if isinstance(own, tuple) and own[0] in kinds:
                index = self.below(
                    self._leaf("int", {k: v for k, v in names.items() if v == "int"}), own[1]
                )
                options.append(call("{}[{}]", item, name(text), index))
        if options and random.random() < 0.75:
            return random.choice(options)
        if kind == "int":
            return whole(random.randint(-3, 5))
        if kind == "number":
            return constant(random.choice(["0.1", "-2.5", "1/3", "3", "1e-3", "0"]))
        text = random.choice(COLOURS if kind == "colour" else ["true", "false"])
        return constant(text, text if kind == "colour" else text == "true")

    def _divisor(self, term):
        if self.random.random() < self.risk:
            return term
        return call(
            "({0} if {0} != 0 else -2)", lambda x: x or -2, term._replace(text=term.at(SUM))
        )

    def _over(self, part, kind, template, reduce):
        """A generator of one or two clauses, over constant or changing ranges."""
        random, clauses, more = self.random, [], {}
        for _ in range(random.choice([1, 1, 2])):
            high = random.choice(
                [whole(2), infix("%", operator.mod, PRODUCT, part("int", more), whole(3))]
            )
            low, counter = random.randint(0, 1), self.fresh("i")
            more = more | {counter: "int"}
            clauses.append(
                (counter, low, high, part("bool", more) if random.random() < 0.4 else None)
            )
        body = part(kind, more)

        def values(env, rest):
            if not rest:
                yield body.value(env)
                return
            counter, low, high, test = rest[0]
            for number in range(low, high.value(env) + 1):
                inner = env | {counter: number}
                if test is None or test.value(inner):
                    yield from values(inner, rest[1:])

        loops = [
            f"for {counter} in {low}..{high.text}" + (f" if {test.at(OR)}" if test else "")
            for counter, low, high, test in clauses
        ]
        text = template.format(" ".join([body.text, *loops]))
        return Term(text, lambda env: reduce(values(env, clauses)))

    def _arithmetic(self, part, kind):
        def negated():
            x = part()
            return Term(f"-{x.at(SIGNED)}", lambda env: -x.value(env), SIGNED)

        def powered():
            x, times = part(), self.random.choice([0, 2, 3])
            return Term(f"{x.at(ATOM)}^{times}", lambda env: x.value(env) ** times, POWER)

        def modulo(x, y):
            return x - y * math.floor(_quotient(x, y))

        return [
            lambda: infix("+", operator.add, SUM, part(), part()),
            lambda: infix("-", operator.sub, SUM, part(), part()),
            lambda: infix("*", operator.mul, PRODUCT, part(), part()),
            lambda: infix("%", modulo, PRODUCT, part(), self._divisor(part())),
            negated,
            powered,
            lambda: call("min({}, {})", min, part(), part()),
            lambda: call("max({}, {}, {})", max, part(), part(), part()),
            lambda: call("max([{}, {}])", max, part(), part()),
            lambda: call("clamp({}, -1, 2)", lambda x: max(-1, min(2, x)), part()),
            lambda: call("gap({}, {})", lambda x, y: abs(x - y), part(), part()),
            lambda: call("second([0, {}])", lambda x: x, part()),
            lambda: self._over(part, kind, "sum({})", sum),
            lambda: self._over(part, kind, "sum([{}])", sum),
        ]

    def _ints(self, part):
        def floor_quotient(x, y):
            return math.floor(_quotient(x, y))

        return [
            *self._arithmetic(part, "int"),
            lambda: infix("//", floor_quotient, PRODUCT, part("number"), self._divisor(part())),
            lambda: call("floor({})", math.floor, part("number")),
            lambda: call("ceil({})", math.ceil, part("number")),
            lambda: call(
                "(2^({}))", lambda n: 2**n, infix("%", operator.mod, PRODUCT, part(), whole(3))
            ),
            lambda: call("STEP[{}]", _STEP.get, part("colour")),
            lambda: call("SQUARES[{}]", lambda n: item(range(5), n) ** 2, self.below(part(), 5)),
            lambda: call(
                "GRID[{}][{}]",
                lambda row, column: item(item(_GRID, row), column),
                self.below(part(), 2),
                self.below(part(), 3),
            ),
            lambda: call("len({{{}, {}}})", lambda x, y: len({x, y}), part(), part()),
            lambda: self._over(part, "bool", "count({})", sum),
        ]

    def _numbers(self, part):
        return [
            *self._arithmetic(part, "number"),
            lambda: part("int"),
            lambda: infix("/", _quotient, PRODUCT, part(), self._divisor(part())),
            lambda: call(
                "blend({}, {})", lambda x, y: Fraction(abs(x - y) + y) / 2, part(), part()
            ),
            lambda: call("RATE[{}]", lambda n: item(_RATE, n), self.below(part("int"), 3)),
            lambda: call(
                "SPARSE[7 if ({}) else -2]", lambda b: _SPARSE[7 if b else -2], part("bool")
            ),
            lambda: call(
                "(2^clamp({}, -2, 2))", lambda n: Fraction(2) ** max(-2, min(2, n)), part("int")
            ),
        ]

    def _bools(self, part):
        def compared(kind, key=lambda x: x):
            sign = self.random.choice(list(_ORDERS))
            test = getattr(operator, _ORDERS[sign])
            return infix(
                sign, lambda x, y: test(key(x), key(y)), COMPARISON, part(kind), part(kind)
            )

        def connected(sign, level):
            x, y, reduce = part(), part(), all if sign == "and" else any
            text = f"{x.at(level)} {sign} {y.at(level + 1)}"
            return Term(text, lambda env: reduce(z.value(env) for z in (x, y)), level)

        def negated():
            x = part()
            return Term(f"not {x.at(NOT)}", lambda env: not x.value(env), NOT)

        def chained():
            x, y, z = part("number"), part("int"), part("number")
            text = f"{x.at(SUM)} <= {y.at(SUM)} < {z.at(SUM)}"
            return Term(text, lambda e: x.value(e) <= y.value(e) < z.value(e), COMPARISON)

        def member(kind, text, members):
            sign = self.random.choice(["in", "not in"])
            items = Term(text, lambda _: members)
            return infix(
                sign, lambda x, y: (x in y) == (sign == "in"), COMPARISON, part(kind), items
            )

        return [
            lambda: compared("int"),
            lambda: compared("number"),
            lambda: compared("bool"),
            lambda: compared("colour", COLOURS.index),
            lambda: connected("and", AND),
            lambda: connected("or", OR),
            negated,
            chained,
            lambda: member("number", "-1..2", [-1, 0, 1, 2]),
            lambda: member("number", "{0, 3, 0.1}", [0, 3, Fraction(1, 10)]),
            lambda: member("int", "SPARSE", _SPARSE),
            lambda: member("colour", "[red, blue]", ["red", "blue"]),
            lambda: call(
                '(MAP[1][{}] in "HG")', lambda n: item(".G.", n) == "G", self.below(part("int"), 3)
            ),
            lambda: call(
                "(({}, {}) in {{(0, 1), (1, 1)}})",
                lambda x, y: x in (0, 1) and y == 1,
                part("int"),
                part("int"),
            ),
            lambda: self._over(part, "bool", "any({})", any),
            lambda: self._over(part, "bool", "all({})", all),
        ]

    def _colours(self, part):
        return [
            lambda: call("NEXT[{}]", lambda c: COLOURS[(COLOURS.index(c) + 1) % 3], part()),
            lambda: call("Colour[{}]", lambda n: item(COLOURS, n), self.below(part("int"), 3)),
        ]
