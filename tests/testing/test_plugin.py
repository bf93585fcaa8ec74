"""Claims as pytest tests."""

import subprocess
import sys

import pytest

import mdpc
from mdpc.testing import assert_claim

SPEC = """param p in [0, 1] = 0.5
discount 1
state A { action go { reward p, end } }

expect V(A) == 0.5
expect V(A) < 1 for all p
expect V(A) <= exp(p) for all p
"""


def run_pytest(folder, *arguments: str) -> str:
    """With this plugin alone, found by its module."""
    options = "-q", "-rA", "--disable-plugin-autoload", "-p", "mdpc.testing.plugin"
    command = [sys.executable, "-m", "pytest", *options, *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout


def test_each_claim_is_a_test_at_its_own_line(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "pytest.ini").write_text("[pytest]\nmdp_files = models/*.mdp\n")
    (tmp_path / "test_bet.mdp").write_text(SPEC)
    (tmp_path / "ignored.mdp").write_text("not a spec")
    (tmp_path / "models/bare.mdp").write_text(SPEC.partition("expect")[0])
    (tmp_path / "models/wrong.mdp").write_text(
        SPEC.partition("expect")[0].replace("p, end", "q, end")
    )
    (tmp_path / "models/named.txt").write_text("not a spec")
    output = run_pytest(tmp_path)
    assert "3 failed, 2 passed" in output and "Traceback" not in output
    assert "test_bet.mdp:6:8: fails: V(A) < 1 for all p\n    counterexample: p = 1" in output
    assert "test_bet.mdp:7:8: inconclusive" in output and "wrong.mdp:3:30: error" in output


def test_a_file_on_the_command_line_is_collected(tmp_path):
    (tmp_path / "bet.mdp").write_text(SPEC)
    assert "1 passed" in run_pytest(tmp_path, "bet.mdp::V(A) == 0.5")


FOREIGN = {
    "test_em.mdp": b"; state of the art\nintegrator = steep\nnstcalcenergy=1\nconstraints = none\n",
    "test_latin.mdp": b"title = \xc5ngstr\xf6m\r\nstate = 1\r\n",
    "test_cassandra.mdp": b"discount : 0.95\nstates: 2\nstart include: 0\nactions: 1\n",
    "test_picture.mdp": b"mdipack\0" + bytes(range(256)),
    "test_empty.mdp": b"",
}


def test_files_of_other_programs_do_not_disturb_a_run(tmp_path):
    for name, content in FOREIGN.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "test_light.py").write_text("def test_light(): assert 1 + 1 == 2")
    assert run_pytest(tmp_path, "-W", "error").splitlines()[-1].startswith("1 passed in")


def test_a_spec_that_cannot_be_read_fails_alone(tmp_path):
    (tmp_path / "test_good.mdp").write_text(SPEC.partition("expect")[0], encoding="utf-8-sig")
    (tmp_path / "test_syntax.mdp").write_text(SPEC.replace("}", "", 1))
    (tmp_path / "test_wide.mdp").write_text(SPEC.replace("0.5", "("), encoding="utf-16")
    output = run_pytest(tmp_path)
    assert "2 failed, 1 passed" in output and "test_syntax.mdp:" in output


def test_nothing_heavy_is_imported_where_there_is_no_spec(tmp_path):
    (tmp_path / "test_light.py").write_text(
        "import sys\n\ndef test_light():\n"
        "    assert 'mdpc.testing.plugin' in sys.modules\n"
        "    assert not {'numpy', 'sympy', 'flint', 'lark', 'mdpc.model'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(tmp_path)


def test_assert_claim(in_repository):
    model = mdpc.load("specs/invest.mdp")
    assert assert_claim(model, "Q(A, gamble) == 4 * gamma - 0.4 for all gamma").passed
    with pytest.raises(AssertionError, match="counterexample: gamma = 0") as failure:
        assert_claim("specs/invest.mdp", "V(A) == 5 * gamma for all gamma")
    assert failure.value.verdict.verdict == "fail"
    with pytest.raises(AssertionError) as failure:
        assert_claim(model, "V(A) < 6 * exp(gamma) for all gamma")
    assert failure.value.verdict.verdict == "inconclusive"
