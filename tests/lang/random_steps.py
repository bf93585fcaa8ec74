"""Random steps, each as spec text and as a function from a path to all the paths that follow it.

A path is a dict of names to values, with the reward so far under "+" and whether it ends under ".".
"""

import math
import operator
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import NamedTuple

from tests.lang.random_terms import (
    COLOURS,
    PRODUCT,
    SUM,
    Invalid,
    Term,
    Terms,
    call,
    constant,
    infix,
    item,
    whole,
)


class Step(NamedTuple):
    text: str
    run: Callable[[dict], Iterable[tuple[Fraction | float, dict]]]


def setting(text, key, value):
    return Step(text, lambda env: [(1, env | {key: value(env)})])


def in_turn(steps, env):
    paths = [(1, env)]
    for step in steps:
        paths = [(p * q, after) for p, before in paths for q, after in step.run(before)]
    return paths


def possible(pairs):
    pairs = list(pairs)
    if any(chance < 0 for _, chance in pairs):
        raise Invalid
    return [(value, chance) for value, chance in pairs if chance]


def _binomial(trials, p):
    return [(k, math.comb(trials, k) * p**k * (1 - p) ** (trials - k)) for k in range(trials + 1)]


def _poisson(most):
    below = [(k, math.exp(-1.5) * 1.5**k / math.factorial(k)) for k in range(most)]
    return [*below, (most, 1 - sum(chance for _, chance in below))]


def _evenly(values):
    return [(value, Fraction(1, len(values))) for value in values]


class Steps:
    """The steps of one action. `variables` maps each name to its kind and its values."""

    def __init__(self, terms: Terms, variables: dict, states: list[str]):
        self.terms, self.random, self.variables, self.states = (
            terms,
            terms.random,
            variables,
            states,
        )
        self.draws_left, self.locals = 3, set()

    def block(self, names, depth, length=None):
        names, steps = dict(names), []
        for _ in range(length or self.random.randint(1, 3)):
            makers = [self._reward, self._next, self._next, self._let, self._change, self._end]
            makers += [self._goto] * bool(self.states)
            makers += [self._draw, self._drawn_reward] * (self.draws_left > 0)
            makers += [self._if, self._for, self._while] * (depth > 0)
            makers += [self._branching] * 2 * (depth > 0 and self.draws_left > 0)
            steps.append(self.random.choice(makers)(names, depth - 1))
        text = self.random.choice([", ", "\n"]).join(step.text for step in steps)
        return Step(f"{{ {text} }}", lambda env: in_turn(steps, env))

    def law(self, kind, names):
        """A distribution, whose value is its outcomes."""
        terms, chance = self.terms, self.terms.chance(names)
        small = infix("%", operator.mod, PRODUCT, terms.of("int", names, 1), whole(3))
        x, y = terms.of(kind, names, 1), terms.of(kind, names, 1)

        def table(env):
            pairs = possible([(x, chance.value(env)), (y, 1 - chance.value(env))])
            return [(value.value(env), p) for value, p in pairs]

        def valid(p):
            return possible([(0, p), (0, 1 - p)]) and p

        def geometric(p):
            return [(1, valid(p)), (2, p * (1 - p)), (3, (1 - p) ** 2)]

        laws = [
            Term(f"{{{x.text}: {chance.text}, {y.text}: 1 - {chance.at(PRODUCT)}}}", table),
            call("uniform([{}, {}])", lambda *both: _evenly(both), x, y),
        ]
        if kind == "bool":
            laws += [call("bernoulli({})", lambda p: [(True, p), (False, 1 - p)], chance)] * 2
        elif kind == "colour":
            laws.append(constant("uniform(Colour)", _evenly(COLOURS)))
        else:
            tenths = [(0, Fraction(2, 10)), (1, Fraction(5, 10)), (3, Fraction(3, 10))]
            laws += [
                call("uniform(-1..{})", lambda n: _evenly(range(-1, n + 1)), small),
                call("binomial({}, {})", lambda n, p: _binomial(n, valid(p)), small, chance),
                call("geometric({}, max=3)", geometric, chance),
                constant("LAW", tenths),
                constant("{n // 2: 1/3 for n in 0..2}", _evenly([0, 0, 1])),
                *[call("poisson(1.5, max={})", _poisson, small)] * 2 * terms.is_irrational,
            ]
        return self.random.choice(laws)

    def _kind(self):
        return self.random.choice(["int", "int", "number", "bool", "colour"])

    def _pay(self, text, amounts):
        word, sign = self.random.choice([("reward", 1), ("cost", -1)])
        return Step(
            f"{word} {text}",
            lambda env: [(p, env | {"+": env["+"] + sign * x}) for x, p in possible(amounts(env))],
        )

    def _reward(self, names, _):
        amount = self.terms.amount(names)
        text = self.random.choice(
            [amount.text] * 4
            + [
                f"~ normal({amount.text}, 2)",
                f"~ uniform_real({amount.at(SUM)} - 1, {amount.at(SUM)} + 1)",
            ]
        )
        return self._pay(text, lambda env: [(amount.value(env), 1)])

    def _drawn_reward(self, names, _):
        self.draws_left -= 1
        law = self.law("number", names)
        return self._pay(f"~ {law.text}", law.value)

    def _end(self, names, _):
        if self.random.random() < 0.7:
            return self._reward(names, _)
        return setting("end", ".", lambda _: True)

    def _goto(self, names, _):
        yes, no = self.random.choices(self.states, k=2)
        test = self.terms.of("bool", names, 1)
        text = f"goto {yes} if ({test.text}) else {no}"
        return setting(text, "@'", lambda env: yes if test.value(env) else no)

    def _fitted(self, kind, values, names):
        term = self.terms.of(kind, names)
        if kind != "int" or self.random.random() < self.terms.risk:
            return term
        wrapped = infix("%", operator.mod, PRODUCT, term, whole(len(values)))
        return infix("+", operator.add, SUM, whole(values[0]), wrapped)

    def _next(self, names, _):
        if not self.variables:
            return self._reward(names, _)
        variable, (kind, values) = self.random.choice(list(self.variables.items()))
        key = f"{variable}'"
        if not isinstance(kind, tuple):
            term = self._fitted(kind, values, names)
            return setting(f"{key} = {term.text}", key, term.value)
        x, y = (self._fitted(kind[0], values, names) for _ in range(2))
        if self.random.random() < 0.4:
            pair = call("[{}, {}]", lambda *both: both, x, y)
            return setting(f"{key} = {pair.text}", key, pair.value)
        index = self.terms.below(self.terms.of("int", names, 1), 2)

        def changed(env):
            value, at = x.value(env), item(range(2), index.value(env))
            return (*env[key][:at], value, *env[key][at + 1 :])

        return setting(f"{key}[{index.text}] = {x.text}", key, changed)

    def _let(self, names, _):
        kind, local = self._kind(), self.terms.fresh("t")
        term = self.terms.of(kind, names)
        names[local] = kind
        self.locals.add(local)
        return setting(f"let {local} = {term.text}", local, term.value)

    def _change(self, names, _):
        if not (own := [local for local in names if local in self.locals]):
            return self._next(names, _)
        local = self.random.choice(own)
        term = self.terms.of(names[local], names, 1)
        return setting(f"{local} = {term.text}", local, term.value)

    def _draw(self, names, _):
        self.draws_left -= 1
        kind, target = self._kind(), self.terms.fresh("d")
        law = self.law(kind, names)
        same = [f"{x}'" for x, (own, _) in self.variables.items() if own == kind != "int"]
        if same:
            target = self.random.choice([*same, target])
        names[target] = kind
        return Step(
            f"{target} ~ {law.text}",
            lambda env: [(p, env | {target: x}) for x, p in possible(law.value(env))],
        )

    def _branching(self, names, depth):
        self.draws_left -= 1
        first, second = self.terms.chance(names), self.terms.chance(names)
        a, b = first.at(PRODUCT + 1), second.at(PRODUCT + 1)
        labels = [first.text, f"(1 - {a}) * {b}", f"(1 - {a}) * (1 - {b})"]
        labels[2] = self.random.choice([labels[2], "otherwise"])
        arms = [self.block(names, depth) for _ in labels]

        def run(env):
            p, q = first.value(env), second.value(env)
            pairs = possible(zip(arms, [p, (1 - p) * q, (1 - p) * (1 - q)], strict=True))
            return [(chance * rest, after) for arm, chance in pairs for rest, after in arm.run(env)]

        lines = [f"{label}: {arm.text}" for label, arm in zip(labels, arms, strict=True)]
        return Step("{\n" + "\n".join(lines) + "\n}", run)

    def _if(self, names, depth):
        count = self.random.randint(1, 2)
        arms = [(self.terms.of("bool", names), self.block(names, depth)) for _ in range(count)]
        text = " else ".join(f"if {test.text} {arm.text}" for test, arm in arms)
        if self.random.random() < 0.5:
            arms.append((constant("true", True), self.block(names, depth)))
            text += f"\nelse {arms[-1][1].text}"

        def run(env):
            return next((arm.run(env) for test, arm in arms if test.value(env)), [(1, env)])

        return Step(text, run)

    def _repeated(self, names, depth):
        """A body that may run twice, so it draws once at most."""
        left, self.draws_left = self.draws_left, int(self.draws_left >= 2)
        allowed, body = self.draws_left, self.block(names, min(depth, 0))
        self.draws_left = left - 2 * (allowed - self.draws_left)
        return body

    def _for(self, names, depth):
        counter = self.terms.fresh("k")
        kind, text, values = self.random.choice(
            [
                ("int", "0..1", [0, 1]),
                ("int", "{3, -1}", [-1, 3]),
                ("int", "1..0", []),
                ("number", "[2, 0.5]", [2, Fraction(1, 2)]),
                ("bool", "bool", [False, True]),
                ("colour", "[blue, red]", ["blue", "red"]),
            ]
        )
        body = self._repeated(names | {counter: kind}, depth)
        rounds = [x for v in values for x in (setting("", counter, lambda _, v=v: v), body)]
        return Step(f"for {counter} in {text} {body.text}", lambda env: in_turn(rounds, env))

    def _while(self, names, depth):
        counter = self.terms.fresh("w")
        names = names | {counter: "int"}
        test, body = self.terms.of("bool", names, 1), self._repeated(names, depth)
        most = 1 if self.random.random() < self.terms.risk else 2

        def run(env, done=0):
            env = env | {counter: done}
            if not (done < 2 and test.value(env)):
                return [(1, env)]
            if done == most:
                raise Invalid
            return [(p * q, z) for p, y in body.run(env) for q, z in run(y, done + 1)]

        loop = f"while {counter} < 2 and ({test.text}) max {most}"
        advance = f"{counter} = {counter} + 1"
        return Step(f"{{ let {counter} = 0, {loop} {{ {body.text}, {advance} }} }}", run)
