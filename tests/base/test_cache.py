"""The cache gives back what was stored, or nothing."""

import os

import numpy as np
import pytest

from mdpc.base import cache
from mdpc.native.kernels import kernel
from tests.processes import INVEST, on_linux, run

pytestmark = on_linux


@pytest.fixture
def entry(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache.store("name", b"content")
    assert cache.load("name") == b"content"
    (path,) = (tmp_path / "mdpc").iterdir()
    return path


def another_entry(path):
    cache.store("other", b"other content")
    path.with_stem("other").replace(path)


SPOILERS = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-1]),
    "changed": lambda path: path.write_bytes(path.read_bytes().replace(b"tent", b"text")),
    "another entry": another_entry,
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "a link": lambda path: path.symlink_to(path.rename(path.with_name("moved"))),
    "writable by others": lambda path: path.chmod(0o666),
}


@pytest.mark.parametrize("how", SPOILERS)
def test_a_spoilt_entry_is_not_used_and_can_be_made_again(entry, how):
    SPOILERS[how](entry)
    assert cache.load("name") is None
    cache.store("name", b"new")
    assert cache.load("name") == b"new"


def test_a_folder_that_others_can_write_to_is_not_used(entry):
    assert (entry.parent.stat().st_mode & 0o777, entry.stat().st_mode & 0o777) == (0o700, 0o600)
    entry.parent.chmod(0o777)
    cache.store("other", b"content")
    assert (cache.load("name"), [*entry.parent.iterdir()]) == (None, [entry])


def test_another_users_folder_is_not_used(entry, monkeypatch):
    if os.geteuid() == 0:
        os.chown(entry.parent, 12345, -1)
    else:
        monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert cache.load("name") is None


def test_the_working_folder_is_never_the_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "XDG_CACHE_HOME", "HOME":
        monkeypatch.setenv(name, ".")
    cache.store("name", b"content")
    assert (cache.load("name"), os.listdir()) == (None, [])


def test_the_oldest_entries_make_room(entry, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 35_000)
    (entry.parent / "notes.txt").write_text("not an entry")
    os.utime(entry, (0, 0))
    for age in range(1, 7):
        cache.store(f"n{age}", bytes(10_000))
        os.utime(entry.with_stem(f"n{age}"), (age, age))
    assert sorted(path.stem for path in entry.parent.iterdir()) == ["n4", "n5", "n6", "notes"]


def add_to(numbers):
    numbers[0] += 2


@pytest.mark.slow
def test_damaged_machine_code_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    numbers = np.zeros(1)
    for _ in range(2):
        kernel(add_to).compiled(numbers)
        entries = [*tmp_path.glob("mdpc/add_to-*")]
        assert len(entries) == 1
        for path in entries:
            assert cache.load(path.stem)
            path.write_bytes(path.read_bytes()[:-500] + b"\xff" * 500)
    assert numbers[0] == 4


@pytest.mark.slow
@pytest.mark.parametrize("shell", ["ulimit -f 1; {}", "XDG_CACHE_HOME=/dev/null {}"])
def test_a_cache_that_cannot_be_written_is_done_without(shell, tmp_path):
    ran = run("check", INVEST, "--claim", "V(B) == 5", shell=shell, XDG_CACHE_HOME=tmp_path)
    assert (ran.returncode, ran.stderr, [*tmp_path.glob("*/*")]) == (0, "", [])
