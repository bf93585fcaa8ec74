"""Seeded random specs that use the whole language, each with its meaning found by brute force.

`RandomSpec(seed).text` is a valid spec with a policy called `mine`, and `.tables()` is what it
means. With a `risk` above 0 it may be invalid in some state, and `.tables()` raises `Invalid`.
"""

from collections import defaultdict
from fractions import Fraction
from itertools import product
from random import Random

from tests.lang.model_tables import END, Tables
from tests.lang.random_steps import Steps, possible
from tests.lang.random_terms import COLOURS, PRELUDE, PRODUCT, Invalid, Terms

_VARIABLES = [
    ("x", "x in 0..3", "int", [0, 1, 2, 3]),
    ("state", "state in -2..0", "int", [-2, -1, 0]),
    ("开", "开 in bool", "bool", [False, True]),
    ("hue", "hue in Colour", "colour", COLOURS),
    ("up", "up[2] in bool", ("bool", 2), [False, True]),
    ("piles", "piles[2] in 1..2", ("int", 2), [1, 2]),
]
_ARGUMENTS = [
    ("int", "-1..0", [-1, 0]),
    ("int", "[2, 0, 2]", [0, 2]),
    ("colour", "{blue, red}", ["red", "blue"]),
    ("bool", "bool", [False, True]),
]


def _spell(value):
    if isinstance(value, tuple):
        return f"[{','.join(map(_spell, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


class RandomSpec:
    def __init__(self, seed, *, objective="discount 0.9", irrational=False, risk=0.0):
        random = self._random = Random(seed)
        terms = self._terms = Terms(random, risk, irrational)
        chosen = random.sample(_VARIABLES, random.choice([0, 1, 2, 2]))
        self._states = ["A", "B", "Done"] if not chosen or random.random() < 0.3 else []
        self._variables = {name: (kind, values) for name, _, kind, values in chosen}
        self._names = {name: kind for name, _, kind, _ in chosen} | dict.fromkeys(
            self._states, "bool"
        )
        self._parameters = {"p": Fraction(3, 10), "q": random.choice([0, 1, Fraction(1, 2)])}
        self._actions = []
        self._terminal = terms.of("bool", self._names) if random.random() < 0.3 else None
        self._final = terms.amount(self._names) if "horizon" in objective else None
        in_order = [f"var {declaration}" for _, declaration, _, _ in chosen]
        if self._states:
            in_order += [f"state {x} {{\n{self._action('own', x)}\n}}" for x in self._states[:2]]
            in_order.append("terminal state Done")
        in_order += [self._action(name) for name in ("stay", "go", "try")[: random.randint(1, 3)]]
        others = [*PRELUDE.splitlines(), objective, self._start(), self._policy()]
        others += [f"param {name} in [0, 1] = {x}" for name, x in self._parameters.items()]
        others += [f"terminal {self._terminal.text}"] if self._terminal else []
        others += [f"final reward {self._final.text}"] if self._final else []
        for declaration in others:
            in_order.insert(random.randint(0, len(in_order)), declaration)
        self.text = "\n".join(in_order) + "\n"

    def tables(self) -> Tables:
        start = defaultdict(int)
        for chance, state in self._starts():
            start[state] += chance
        waiting = [*start] + ([] if self._variables else [(x,) for x in self._states])
        choices, policy, final = {}, {}, {}
        for state in waiting:
            if (name := self._name(state)) not in choices:
                env, is_over = self._env(state), self._is_terminal(state)
                choices[name] = {} if is_over else dict(self._choices(env, waiting))
                policy[name] = {} if is_over else self._picks(env, choices[name])
                final[name] = 0 if is_over or not self._final else self._final.value(env)
        start = {self._name(state): chance for state, chance in start.items()}
        return Tables(start, choices, {"mine": policy}, final)

    # The text

    def _action(self, name, home=None):
        random, names, test, arguments = self._random, dict(self._names), None, {}
        if name in ("go", "try"):
            arguments = {f"arg{n}": random.choice(_ARGUMENTS) for n in range(random.randrange(3))}
            names |= {argument: kind for argument, (kind, _, _) in arguments.items()}
            test = self._terms.of("bool", names) if random.random() < 0.5 else None
        names |= {f"{x}'": kind for x, (kind, _) in self._variables.items()}
        steps = Steps(self._terms, self._variables, self._states)
        body = steps.block(names, 2, length=random.randint(1, 4))
        self._actions.append((name, home, arguments, test, body))
        listed = ", ".join(f"{argument} in {text}" for argument, (_, text, _) in arguments.items())
        heading = f"action {name}" + f"({listed})" * bool(arguments)
        return f"{heading} when {test.text} {body.text}" if test else f"{heading} {body.text}"

    def _start(self):
        random, everything = self._random, list(product(*self._domains()))
        keys, first = self._keys(), random.choice(everything)
        spelt = dict(zip(keys, map(_spell, first), strict=True))
        form = random.randrange(4)
        if form == 0:
            self._starts = lambda: [(1, first)]
            return "start " + ", ".join(x if k == "@" else f"{k} = {x}" for k, x in spelt.items())
        if form == 1:
            other, chance = random.choice(everything), self._terms.chance({})
            texts = [
                ", ".join(
                    f"goto {x}" if key == "@" else f"{key}' = {_spell(x)}"
                    for key, x in zip(keys, state, strict=True)
                )
                for state in (first, other)
            ]
            self._starts = lambda: [
                (p, state) for state, p in self._either(first, other, chance, self._parameters)
            ]
            return f"start {{\n{chance.text}: {texts[0]}\notherwise: {texts[1]}\n}}"
        if form == 2 and not self._terminal:
            self._starts = lambda: self._evenly([x for x in everything if not self._is_terminal(x)])
            return "# no start"
        test = self._terms.of("bool", self._names)
        self._starts = lambda: self._evenly(
            [x for x in everything if x[0] == first[0] or test.value(self._env(x))]
        )
        leading = spelt["@"] if self._states else f"{keys[0]} == {spelt[keys[0]]}"
        return f"start where {leading} or ({test.text})"

    def _policy(self):
        test, chance = self._terms.of("bool", self._names), self._terms.chance(self._names)
        other = "own" if self._states else "stay"

        def picks(env, available):
            if env.get("A"):
                return {"own": 1}
            if test.value(env):
                return {action: Fraction(1, len(available)) for action in available}
            weights = defaultdict(int)
            for action, weight in self._either("stay", other, chance, env):
                weights[action] += weight
            return weights

        self._picks = picks
        mix = f"{{stay: {chance.text}, {other}: 1 - {chance.at(PRODUCT)}}}"
        lines = ["A: own"] * bool(self._states) + [f"{test.text}: uniform", f"otherwise: {mix}"]
        return "policy mine {\n" + "\n".join(lines) + "\n}"

    # The meaning. A state is a tuple: the named state, if any, and then the variables.

    def _keys(self):
        return ["@"] * bool(self._states) + list(self._variables)

    def _domains(self):
        return [self._states] * bool(self._states) + [
            list(product(values, repeat=2)) if isinstance(kind, tuple) else values
            for kind, values in self._variables.values()
        ]

    def _name(self, state):
        pairs = zip(self._keys(), state, strict=True)
        return ",".join(x if key == "@" else f"{key}={_spell(x)}" for key, x in pairs)

    def _env(self, state):
        env = dict(zip(self._keys(), state, strict=True))
        env |= {f"{key}'": value for key, value in env.items()}
        env |= {name: name == state[0] for name in self._states}
        return env | self._parameters | {"+": 0, ".": False}

    def _is_terminal(self, state):
        return state[0] == "Done" or bool(self._terminal and self._terminal.value(self._env(state)))

    def _choices(self, env, reached):
        domains = self._domains()
        for name, home, arguments, test, body in self._actions:
            for values in product(*(members for _, _, members in arguments.values())):
                inner = env | dict(zip(arguments, values, strict=True))
                if (home and not env[home]) or (test and not test.value(inner)):
                    continue
                successors, reward = defaultdict(int), 0
                for chance, after in body.run(inner):
                    state = tuple(after[f"{key}'"] for key in self._keys())
                    if any(x not in domain for x, domain in zip(state, domains, strict=True)):
                        raise Invalid
                    reached += [] if after["."] else [state]
                    successors[END if after["."] else self._name(state)] += chance
                    reward += chance * after["+"]
                shown = f"({','.join(map(_spell, values))})" if values else ""
                yield name + shown, (successors, reward)

    @staticmethod
    def _either(first, second, chance, env):
        return possible([(first, chance.value(env)), (second, 1 - chance.value(env))])

    @staticmethod
    def _evenly(states):
        return [(Fraction(1, len(states)), state) for state in states]
