"""Damaged files are read or refused with a message, and never crash. FUZZ_ROUNDS runs more."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.io.agent_tables import read_q, read_v, read_visits
from mdpc.io.policies import read_policy

HERE = Path(__file__).parent
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
PIECES = [
    *",;\t \"'\n\r=()[]{}:#%/-.0\0\x01é",
    *("1e999", "nan", "-1", "9" * 30, "null", "true", "[]", "{}", "state", "action", "step", "1/0"),
]
ODD = [
    None,
    True,
    -1,
    0,
    7,
    0.5,
    10**30,
    float("nan"),
    "",
    "A",
    "1/0",
    [],
    [[]],
    [1],
    {},
    {"value": []},
]
pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")


def damaged_text(text, chance):
    for _ in range(chance.randint(1, 4)):
        at = chance.randrange(chance.choice([60, len(text) + 1]))
        piece = chance.choice(["", chance.choice(PIECES), text[at // 2 : at]])
        text = text[:at] + piece + text[at + chance.choice([0, 0, 1, 5, 40, len(text)]) :]
    return text


def damaged_value(value, chance):
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.1:
        return chance.choice(ODD)
    copy = value.copy()
    key = chance.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
    copy[key] = damaged_value(copy[key], chance)
    if chance.random() < 0.1:
        del copy[key]
    return copy


@pytest.mark.parametrize("name", ["invest", "cliff_walking", "inventory", "sysadmin"])
def test_tables(name, tmp_path):
    model, chance = mdpc.load(HERE.parents[1] / "specs" / f"{name}.mdp"), random.Random(name)
    solution, accepted = mdpc.solve(model), 0
    table, names = solution.Q.to_numpy(), list(solution.V)
    nested = {
        state: dict(zip(model.actions, row, strict=True))
        for state, row in zip(names, table.tolist(), strict=False)
    }
    texts = [
        "".join(solution.document().render("csv")),
        "\n".join(";".join(map(str, row)) for row in table),
    ]
    texts.append(
        "\n".join(
            [
                ",".join(["", *model.actions]),
                *(f'"{s}",' + ",".join(map(str, q.values())) for s, q in nested.items()),
            ]
        )
    )
    documents = [
        json.loads("".join(solution.document().render("json"))),
        nested,
        table.tolist(),
        [nested] * 3,
        dict(solution.policy),
    ]
    documents.append(
        [{"state": s, "action": a, "value": float(x)} for (s, a), x in solution.Q.items()][:9]
    )
    for _ in range(ROUNDS):
        path, text = tmp_path / "t.csv", damaged_text(chance.choice(texts), chance)
        if chance.random() < 0.5:
            path, text = (
                tmp_path / "t.json",
                json.dumps(damaged_value(chance.choice(documents), chance)),
            )
            text = damaged_text(text, chance) if chance.random() < 0.2 else text
        path.write_text(text, encoding="utf-8")
        for read in read_q, read_v, read_visits, read_policy:
            with suppress(mdpc.SpecError):
                read(model, path)
                accepted += 1
    assert 0 < accepted < 4 * ROUNDS


def test_archives(tmp_path):
    sample, chance, refused = HERE / "version_1.npz", random.Random(0), 0
    whole = dict(np.load(sample))
    for _ in range(2 * ROUNDS):
        arrays, name = whole.copy(), chance.choice([*whole, *["header"] * 10])
        if name == "header":
            fields = damaged_value(json.loads(arrays[name].tobytes()), chance)
            arrays[name] = np.frombuffer(json.dumps(fields).encode(), np.uint8)
        else:
            x = arrays[name]
            arrays[name] = chance.choice(
                [x[1:], x[::-1], x + 1, x * 0, x[None], x.astype(float), x.astype(str), x.sum()]
            )
        np.savez(path := tmp_path / "m.npz", **arrays)
        if chance.random() < 0.3:
            content = bytearray(sample.read_bytes())
            content[chance.randrange(len(content))] = chance.randrange(256)
            path.write_bytes(content)
        try:
            mdpc.simulate(mdpc.load(path), episodes=2, max_steps=5)
        except (mdpc.SpecError, mdpc.LimitError):
            refused += 1
    assert 0 < refused < 2 * ROUNDS
