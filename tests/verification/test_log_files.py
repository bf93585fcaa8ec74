"""Logs as people save them."""

import json
import subprocess
import sys
from collections import namedtuple
from contextlib import suppress
from functools import partial
from random import Random
from types import SimpleNamespace

import numpy as np
import pytest

import mdpc
from mdpc.verification.transitions.log_reader import read_log
from tests.conftest import REPOSITORY
from tests.specimens import loggers
from tests.specimens.checking import shipped

MODEL = mdpc.parse("""
discount 0.9
var row in 0..1
var col in 0..2
start row = 0, col = 0
terminal row == 1
action down { row' = 1, reward -0.25 }
action right { col' = min(col + 1, 2), reward 1250.5 }
""")
HEADER = "state,action,reward,next_state,terminated,truncated\n"
PLAIN = HEADER + "0,right,1250.5,1,false,false\n1,down,-0.25,4,true,false\n"
TITLES = HEADER.strip().split(",")
ROWS = [(0, 1, 1250.5, 1, False, False), (1, 0, -0.25, 4, True, False)]
COLUMNS = dict(zip(TITLES, map(np.array, zip(*ROWS, strict=True)), strict=True))


def read(given):
    rows = read_log(MODEL, given).rows
    rows = rows._replace(**{x: MODEL.states.indices[getattr(rows, x)] for x in TITLES[:4:3]})
    return list(zip(*(column.tolist() for column in rows[:6]), strict=True))


def saved(tmp_path, text, name="log.csv"):
    (tmp_path / name).write_bytes(text.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t"),
        "Run 7, replay buffer\n\n" + PLAIN.replace("false\n", "false\n\n"),
        ",State, Action,Reward,Next State,Terminated,Truncated\n"
        '0,"(0, 0)",1,"1,250.5","(0, 1)",0.0,0.0\n'
        '1,"(0, 1)",0,-0.25,"(1, 1)",1.0,0.0\n',
        HEADER + "row=0,col=0,right,1250.5,row=0,col=1,F,F\n"
        "row=0,col=1,down,-0.25,row=1,col=1,T,F\n",
        HEADER + "[0. 0.],1,1250.5,[0. 1.],False,False\n[0. 1.],0,-0.25,[1. 1.],True,False\n",
        "# s a r s' terminated truncated\n0.0e+00 1 1.2505e+03 1.0e+00 0 0\n1 0 -2.5e-01 4 1 0\n",
        "row,col,a,cost,next_row,next_col,terminal\n0,0,1,-1250.5,0,1,0\n0,1,0,0.25,1,1,1\n",
        "obs_0,obs_1,act,rew,next_obs_0,next_obs_1,terminated,done\n"
        "0,0,1,1250.5,0,1,0,0\n0,1,0,-0.25,1,1,1,1\n",
    ],
)
def test_text_gives_the_clean_rows(tmp_path, text):
    assert read(saved(tmp_path, text)) == ROWS


def test_json_arrays_and_objects_give_the_clean_rows(tmp_path):
    records = [dict(zip(TITLES, row, strict=True)) for row in ROWS]
    lists = {title: column.tolist() for title, column in COLUMNS.items()}
    one_hot = {title: np.eye(6, dtype=np.float32)[COLUMNS[title]] for title in TITLES[:4:3]}
    np.savez(tmp_path / "a.npz", gamma=0.9, **{k: x.astype(np.float32) for k, x in COLUMNS.items()})
    np.savez(tmp_path / "b.npz", **{k: x[None] for k, x in (COLUMNS | one_hot).items()})
    np.save(tmp_path / "c.npy", np.rec.fromarrays(list(COLUMNS.values()), names=TITLES))
    documents = records, lists, ROWS, {"transitions": records}
    for given in (
        *(saved(tmp_path, json.dumps(x), f"{n}.json") for n, x in enumerate(documents)),
        saved(tmp_path, "\n".join(map(json.dumps, records)), "log.jsonl"),
        *(tmp_path / name for name in ("a.npz", "b.npz", "c.npy")),
        *documents,
        lists | {title: list(column) for title, column in one_hot.items()},
        iter([namedtuple("Step", TITLES[::-1])(*row[::-1]) for row in ROWS]),
    ):
        assert read(given) == ROWS


def test_a_data_frame_gives_the_clean_rows(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(COLUMNS)
    frame.to_json(tmp_path / "log.json")
    assert read(frame) == read(tmp_path / "log.json") == ROWS
    assert read(frame.assign(state=[(0, 0), (0, 1)], action=["right", "down"])) == ROWS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows"),
        (PLAIN.replace("reward", "gain"), r"no column `reward`(.|\n)*`gain`"),
        (PLAIN.replace("terminated", "over"), "`terminated` or `done`"),
        (PLAIN.replace(HEADER, ""), "names its columns"),
        (PLAIN.replace("down", "dwon"), r"log.csv:3: `dwon`(.|\n)*did you mean `down`"),
        (PLAIN.replace("down", ""), "log.csv:3: the action is blank"),
        (PLAIN.replace("-0.25", ""), "log.csv:3: the reward is blank"),
        (PLAIN.replace(",1,false", ",,false"), "log.csv:2: the next state is blank"),
        (PLAIN.replace(",4,", ",40,"), "log.csv:3: `40` is not a state"),
        (PLAIN.replace("true", "maybe"), "log.csv:3: `maybe` is neither"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(mdpc.SpecError, match=message):
        read(saved(tmp_path, text))


def test_pickles_and_ragged_columns_are_refused(tmp_path):
    np.savez(tmp_path / "log.npz", **COLUMNS | {"state": np.array([0, None])})
    with pytest.raises(mdpc.SpecError, match="pickled"):
        read(tmp_path / "log.npz")
    with pytest.raises(mdpc.SpecError, match="differ in length"):
        read(COLUMNS | {"reward": [1.0]})


@pytest.mark.parametrize("observation", ["index", "one_hot", "vector", "tuple"])
def test_steps_are_read_from_observations_that_carry_them(observation):
    model = shipped("inventory")
    log = loggers.shuffled(partial(mdpc.make_env, model, observation=observation), 300, 0)
    assert mdpc.verify(model, transitions=log)


def test_steps_come_from_a_column_or_the_order_and_are_never_guessed():
    model = shipped("inventory")
    log = loggers.episodes(partial(mdpc.make_env, model), 300, 0)
    rows = [dict(zip(TITLES, (s % 4, a, r, n % 4, *f), strict=True)) for s, a, r, n, *f in log]
    assert mdpc.verify(model, transitions=rows)
    for step_of in (lambda n: n % 3, lambda n: n % 3 + 1, lambda n: n):
        assert mdpc.verify(model, transitions=[x | {"t": step_of(n)} for n, x in enumerate(rows)])
    Random(0).shuffle(rows)
    with pytest.raises(mdpc.SpecError, match="add a `step` column"):
        mdpc.verify(model, transitions=rows)


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["csv", "jsonl", "npz"])
def test_the_command_reads_what_simulate_writes(tmp_path, suffix):
    def run(command, *arguments):
        line = [sys.executable, "-m", "mdpc", command, REPOSITORY / "specs/recycling_robot.mdp"]
        return subprocess.run([*line, *arguments], capture_output=True, text=True, check=False)

    path = tmp_path / f"log.{suffix}"
    run("simulate", "--policy", "uniform", "--episodes", "20", "-o", path)
    assert run("verify", "--transitions", path).returncode == 0
    wrong = run("verify", "--transitions", path, "--set", "alpha=0.5", "--format", "json")
    assert wrong.returncode == 1
    assert json.loads(wrong.stdout)["diagnoses"][0]["id"] == "wrong-probability"


ODD_TEXT = [
    *',;\t\n"()[]{}:=-.e',
    "",
    "nan",
    "inf",
    "1e999",
    "9" * 30,
    "-1",
    "0.5",
    "null",
    "\0",
    "²",
]
ODD_VALUES = [
    None,
    "",
    "x",
    -1,
    2**70,
    0.5,
    1e308,
    np.nan,
    np.inf,
    True,
    [],
    [1, 2],
    [[1], 2],
    {},
    {"a": 1},
]
ODD_ARRAYS = [
    np.zeros(shape, kind) for shape in [(), 0, 2, (2, 0), (2, 3), (2, 1, 2)] for kind in "?fU"
]


def fuzz(folder, rounds, seed):
    """Counts the verdicts. Anything but a verdict or a clear refusal raises."""
    random, verdicts = Random(seed), 0
    timed = mdpc.parse("horizon 2\nvar x in 0..2\naction down {stay}\naction right {x' = 1}")
    for _ in range(rounds):
        columns = {k: x.tolist() for k, x in COLUMNS.items()} | {"step": [0, 1], "episode": [0, 0]}
        title, kind = random.choice(list(columns)), random.randrange(5)
        if kind == 0:
            text = PLAIN
            for _ in range(random.randint(1, 3)):
                at = random.randrange(len(text) // 3, len(text))
                text = text[:at] + random.choice(ODD_TEXT) + text[at + random.randrange(3) :]
            given = saved(folder, text)
        elif kind == 1:
            odd = random.choice(ODD_ARRAYS)
            titles = random.sample(list(columns), random.randint(1, 8))
            np.savez(given := folder / "log.npz", **columns | dict.fromkeys(titles, odd))
        else:
            for _ in range(random.randint(1, 3)):
                columns[random.choice(list(columns))][random.randrange(2)] = random.choice(
                    ODD_VALUES
                )
            rows = [dict(zip(columns, x, strict=True)) for x in zip(*columns.values(), strict=True)]
            odd = random.choice(ODD_VALUES)
            document = random.choice([columns, rows, columns | {title: odd}, [*rows, odd], odd])
            given = saved(folder, json.dumps(document), "log.json")
        with suppress(mdpc.SpecError):
            verdicts += bool(str(mdpc.verify(random.choice([MODEL, timed]), transitions=given)))
    return verdicts


def test_damaged_logs_get_a_verdict_or_a_clear_refusal(tmp_path):
    assert 10 < fuzz(tmp_path, 400, seed=0) < 400


def ring_buffer(rows, capacity):
    """Arrays as Stable-Baselines3 keeps them, after `rows` steps on the cliff."""
    env = mdpc.make_env(shipped("cliff_walking"))
    names = ("observations", "actions", "rewards", "next_observations", "dones")
    arrays, (state, _) = np.zeros((len(names), capacity, 1), np.float32), env.reset(seed=0)
    for row in range(rows):
        after, reward, terminated, *_ = env.step(row % 3)
        arrays[:, row % capacity, 0] = state, row % 3, reward, after, terminated
        state = env.reset()[0] if terminated else after
    return dict(zip(names, arrays, strict=True))


@pytest.mark.parametrize(
    ("rows", "marks", "judged"),
    [
        (30, {"pos": 30, "full": False}, 30),
        (99, {"pos": np.array(99), "full": np.array(False)}, 99),
        (130, {"pos": 30, "full": True}, 100),
        (30, {"ptr": 30, "size": 30}, 30),
        (30, {"size": 4}, 30),
    ],
)
def test_only_the_filled_rows_of_a_replay_buffer_are_judged(rows, marks, judged):
    verdict = mdpc.verify(shipped("cliff_walking"), transitions=ring_buffer(rows, 100) | marks)
    assert verdict.summary == f"all {judged} transitions fit the spec"


def test_a_replay_buffer_is_a_log_and_an_empty_one_is_refused():
    model, buffer = shipped("cliff_walking"), SimpleNamespace(**ring_buffer(30, 100), full=False)
    buffer.pos = 30
    assert mdpc.verify(model, transitions=buffer).passed
    buffer.pos = 0
    with pytest.raises(mdpc.SpecError, match="no rows"):
        mdpc.verify(model, transitions=buffer)


def test_one_huge_reward_hides_no_error_in_the_others():
    model = mdpc.parse("discount 0.9\nstate A { action go { 0.5: cost 1e13\n 0.5: reward 1 } }")
    verdicts = [mdpc.verify(model, transitions=[("A", "go", r, "A", False)]) for r in (1, 2)]
    assert [verdict.verdict for verdict in verdicts] == ["pass", "fail"]
