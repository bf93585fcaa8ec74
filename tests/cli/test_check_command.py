import json

import pytest

import mdpc

pytestmark = pytest.mark.usefixtures("in_repository")

ROOT = """
discount 0.5
state A {
  action keep { reward sqrt(2) }
  action same { reward sqrt(2) }
  action poor { reward 1 }
}
"""


def test_a_false_claim_shows_both_sides(command):
    code, out, _ = command("check", "specs/invest.mdp", "--claim", "Q(A, gamble) >= V(A)")
    assert code == 1
    assert "Q(A, gamble) is 3.2" in out
    assert "V(A) is 4.5" in out


def test_a_claim_for_all_states_gives_a_counterexample(command):
    claim = "V(state) < 5 for all states"
    code, out, _ = command("check", "specs/invest.mdp", "--claim", claim, "--format", "json")
    assert code == 1
    assert json.loads(out)["claims"][0]["where"] == "B"


def test_with_overrides_set(command):
    claim = "V(A) == 5 with gamma = 1"
    assert command("check", "specs/invest.mdp", "--set", "gamma=0", "--claim", claim).code == 0


def test_one_bad_file_does_not_hide_the_others(command):
    code, out, err = command("check", "nowhere.mdp", "specs/forest.mdp")
    assert code == 2
    assert "nowhere.mdp" in err
    assert "2 of 2 claims proved" in out


@pytest.mark.parametrize(
    ("claim", "cause"),
    [
        ("Q(B, invest) > 0", "its actions are collect"),
        ("V(A) > 0 at step 1", "no horizon"),
        ("V(A) > 1 / (V(B) - 5)", "division by 0"),
    ],
)
def test_a_claim_without_meaning_is_bad_input(command, claim, cause):
    code, _, err = command("check", "specs/invest.mdp", "--claim", claim)
    assert code == 2
    assert cause in err


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ("V(A) == 2 * sqrt(2) +- 1e-10", "holds"),
        ("V(A) == 2.828427 +- 1e-10", "fails"),
        ("V(A) == 2 * sqrt(2)", "inconclusive"),
        ("poor not in best(A)", "holds"),
        ("best(A) == {poor}", "fails"),
        ("best(A) == {keep, same}", "inconclusive"),
        ("len(best(A)) == 2", "inconclusive"),
    ],
)
def test_bounds_prove_only_what_they_can(claim, verdict):
    assert mdpc.check(mdpc.parse(ROOT), claim)[0].verdict == verdict


def test_an_equality_on_a_numeric_model_is_decided_exactly():
    model = mdpc.parse(
        "var x in 0..1500\nstart x = 0\ndiscount 1\nterminal x == 1500\n"
        "action walk { cost 1\n 1/3: x' = x + 1\n otherwise: x' = x }"
    )
    assert mdpc.solve(model).mode == "numeric"
    assert mdpc.check(model, "V(start) == -4500")[0].verdict == "holds"
    assert mdpc.check(model, "V(start) == -4500 + 1e-30")[0].verdict == "fails"
