"""Any option of any command, given a wrong value, ends in a message and never a traceback."""

import argparse
import shutil
import sys
from importlib import import_module
from random import Random

import pytest

from mdpc.cli import COMMANDS
from tests.processes import INVEST

NUMBERS = ["0", "-1", "1", "2", "0.5", "nan", "inf", "1e-400", "1e400", "9" * 30, "9" * 5000, "1/0"]
WORDS = [
    "",
    " ",
    "A",
    "x=1",
    "gamma",
    "uniform",
    "é\udcff",
    "(",
    "1,,2",
    "epsilon-greedy=2",
    "0..1",
]
FILES = [
    *("absent.csv", "absent/m.csv", "folder.csv", "empty.csv", "noise.csv", "noise.npz"),
    *("noise.json", "noise.prism", "m.mdp/m.csv", "n" * 300 + ".csv", "new.csv", "new.dot"),
]
VALUES = [*NUMBERS, *WORDS, *FILES, *(f"gamma={x}" for x in NUMBERS + WORDS)]
NEEDED = {
    "verify": ["--q", "q.csv"],
    "simulate": ["--episodes", "5"],
    "learn": ["--episodes", "5"],
    "show": ["--output", "out.dot"],
    "sweep": ["--over", "gamma=0,1", "--jobs", "1"],
    "convert": ["--output", "out.npz"],
}
# The first would try to connect, and the second would start processes.
LEFT_ALONE = ("scheduler", "jobs", "help")


def options_of(name):
    parser = argparse.ArgumentParser()
    import_module(f"mdpc.cli.{name}").add_options(parser)
    return [x for x in parser._actions if x.option_strings and x.dest not in LEFT_ALONE]


def command_line(seed):
    random = Random(seed)
    name = random.choice([name for name in COMMANDS if name not in ("fmt", "lsp")])
    line = [name, random.choice(["m.mdp"] * 100 + FILES), *NEEDED.get(name, [])]
    for option in random.sample(options_of(name), random.choice([1, 1, 2, 3])):
        flag = option.option_strings[-1]
        values = option.choices or (NUMBERS if option.type in (int, float) else VALUES)
        line.append(flag if option.nargs == 0 else f"{flag}={random.choice([*values])}")
    return line


def furnish(folder):
    shutil.copy(INVEST, folder / "m.mdp")
    (folder / "folder.csv").mkdir()
    (folder / "empty.csv").touch()
    (folder / "q.csv").write_text("state,action,q\nA,cash_out,3\nA,invest,4.5\nB,collect,5\n")
    for suffix in "csv", "npz", "json", "prism":
        (folder / f"noise.{suffix}").write_bytes(Random(0).randbytes(500))


@pytest.mark.parametrize(
    "seeds",
    [range(80), pytest.param(range(80, 800), marks=pytest.mark.slow)],
    ids=["quick", "long"],
)
def test_no_traceback(seeds, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    furnish(tmp_path)
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(errors="backslashreplace")
    codes = {command(*command_line(seed)).code for seed in seeds}
    assert {0, 2} <= codes <= {0, 1, 2, 3}
    assert not [*tmp_path.glob(".*")]
