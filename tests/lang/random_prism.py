"""Random PRISM models, each with its meaning worked out by brute force from PRISM's manual."""

import operator
import random
from collections import Counter
from fractions import Fraction
from itertools import product
from math import prod

ORDERS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
TOP = 2


class RandomModel:
    """An expression is a pair of its text and its function of a state."""

    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        self.is_mdp = seed % 3 != 0
        self.owned = [[f"x{m}", f"y{m}"][: rng.randint(1, 2)] for m in range(rng.randint(1, 3))]
        self.names = ["g", *(name for own in self.owned for name in own)]
        self.start = {name: rng.randint(0, TOP) for name in self.names}
        self.modules = [[self.command(own) for _ in range(rng.randint(2, 6))] for own in self.owned]
        labels = sorted({command[0] for module in self.modules for command in module})
        self.rewards = [
            (rng.choice([None, *labels]), self.condition(), self.number(2), rng.choice([1, 1, 3]))
            for _ in range(rng.randint(1, 4))
        ]

    def number(self, kinds=None):
        name, other = self.random.choices(self.names, k=2)
        value = self.random.randint(0, TOP)
        return self.random.choice(
            [
                (str(value), lambda s: value),
                (name, lambda s: s[name]),
                (f"mod({name} - 1, {TOP + 1})", lambda s: (s[name] - 1) % (TOP + 1)),
                (f"min({name} + 1, {TOP})", lambda s: min(s[name] + 1, TOP)),
                (f"floor(({name} + {other}) / 2)", lambda s: (s[name] + s[other]) // 2),
                (f"({name} > 0 ? {other} : {value})", lambda s: s[other] if s[name] else value),
            ][:kinds]
        )

    def condition(self, depth=2):
        rng = self.random
        if depth and rng.random() < 0.5:
            (left, x), (right, y) = self.condition(depth - 1), self.condition(depth - 1)
            return rng.choice(
                [
                    (f"({left} & {right})", lambda s: x(s) and y(s)),
                    (f"({left} | {right})", lambda s: x(s) or y(s)),
                    (f"({left} => {right})", lambda s: not x(s) or y(s)),
                    (f"(!({left}))", lambda s: not x(s)),
                ]
            )
        name, sign = rng.choice(self.names), rng.choice(["=", "=", *ORDERS])
        text, value = self.number()
        return f"{name}{sign}{text}", lambda s: ORDERS[sign](s[name], value(s))

    def command(self, own):
        rng = self.random
        label, name = rng.choice(["", "", "a", "a", "b"]), rng.choice(self.names)
        chances = rng.choice(
            [
                [("1", lambda s: 1)],
                [("0.3", lambda s: Fraction(3, 10)), ("1 - 0.3", lambda s: Fraction(7, 10))],
                [("1/3", lambda s: Fraction(1, 3))] * 3,
                [
                    (f"{name}/{TOP}", lambda s: Fraction(s[name], TOP)),
                    (f"1 - {name}/{TOP}", lambda s: 1 - Fraction(s[name], TOP)),
                ],
            ]
        )
        writable = own if label else [*own, "g"]
        updates = [{x: self.number() for x in writable if rng.random() < 0.7} for _ in chances]
        return label, self.condition(), list(zip(chances, updates, strict=True))

    @property
    def text(self):
        def declare(name):
            return f"{name} : [0..{TOP}] init {self.start[name]};"

        def spell(update):
            return " & ".join(f"({name}'={value[0]})" for name, value in update.items()) or "true"

        lines = ["mdp" if self.is_mdp else "dtmc", f"global {declare('g')}"]
        for number, (own, commands) in enumerate(zip(self.owned, self.modules, strict=True)):
            lines += [f"module m{number}", *map(declare, own)]
            for label, guard, branches in commands:
                updates = " + ".join(f"{chance[0]} : {spell(x)}" for chance, x in branches)
                lines.append(f"[{label}] {guard[0]} -> {updates};")
            lines.append("endmodule")
        lines.append("rewards")
        for label, guard, amount, divisor in self.rewards:
            action = "" if label is None else f"[{label}]"
            lines.append(f"{action} {guard[0]} : {amount[0]}/{divisor};")
        return "\n".join([*lines, "endrewards", ""])

    def name(self, state):
        return ",".join(f"{name}={state[name]}" for name in self.names)

    def paid(self, state, label):
        items = [x for x in self.rewards if x[0] in (None, label) and x[1][1](state)]
        return sum(Fraction(amount[1](state), divisor) for _, _, amount, divisor in items)

    def choices(self, state):
        """Pairs of a reward and a distribution over states, each a tuple of its items."""
        enabled = [[c for c in module if c[1][1](state)] for module in self.modules]
        picks = [("", [c]) for module in enabled for c in module if not c[0]]
        for label in "ab":
            parts = [
                [c for c in ready if c[0] == label]
                for ready, module in zip(enabled, self.modules, strict=True)
                if any(c[0] == label for c in module)
            ]
            picks += [(label, commands) for commands in product(*parts) if commands]
        found = [(self.paid(state, label), self.successors(state, cs)) for label, cs in picks]
        found = found or [(self.paid(state, None), {tuple(state.items()): 1})]
        if self.is_mdp:
            return found
        mixed = Counter()
        for _, successors in found:
            mixed.update({key: Fraction(p, len(found)) for key, p in successors.items()})
        return [(Fraction(sum(reward for reward, _ in found), len(found)), mixed)]

    def successors(self, state, commands):
        found = Counter()
        for branches in product(*(command[2] for command in commands)):
            changes = {x: value[1](state) for _, update in branches for x, value in update.items()}
            found[tuple((state | changes).items())] += prod(p[1](state) for p, _ in branches)
        return +found

    def table(self):
        """Each reachable state's choices, sorted."""
        table, waiting = {}, [self.start]
        while waiting:
            if self.name(state := waiting.pop()) not in table:
                choices = self.choices(state)
                waiting += [dict(key) for _, successors in choices for key in successors]
                table[self.name(state)] = sorted(
                    (reward, sorted((self.name(dict(key)), p) for key, p in successors.items()))
                    for reward, successors in choices
                )
        return table

    def properties(self):
        goal, way = self.condition()[0], self.condition()[0]
        paths = [f"F {goal}", f"G {way}", f"{way} U {goal}", f"F<=3 {goal}", f"{way} U<=2 {goal}"]
        paths += [f"F[2,4] {goal}"]
        for optimum in ("min", "max") if self.is_mdp else ("",):
            yield from (f"P{optimum}=? [ {path} ]" for path in paths)
            yield from (f"{x}{optimum}=? [ F {goal} ]" for x in "RT")
            yield f"R{optimum}=? [ C<=4 ]"
        for test in (">=1", ">0", "<1", "<=0", ">=0.3", "<1/3"):
            yield from (f"P{test} [ {path} ]" for path in paths[:5])
