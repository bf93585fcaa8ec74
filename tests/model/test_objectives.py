"""Each criterion has its class and its solver, and neither it nor a model can be changed."""

from fractions import Fraction

import pytest
from flint import fmpq

import mdpc
from mdpc.model.objectives import AverageReward, Discounted, FiniteHorizon, TotalReward
from mdpc.solvers.solve import SOLVERS

LOOP = "start A\nstate A { action go {\n1/2: reward 1, end\n1/2: reward 1, goto A\n} }\n"


@pytest.mark.parametrize(
    ("lines", "kind", "value"),
    [
        ("discount 1/2", Discounted, Fraction(4, 3)),
        ("discount 1", TotalReward, 2),
        ("param g in [0, 1] = 1\ndiscount g", TotalReward, 2),
        ("horizon 2", FiniteHorizon, Fraction(3, 2)),
        ("average reward", AverageReward, 0),
    ],
)
def test_a_spec_selects_its_criterion(lines, kind, value):
    model = mdpc.parse(LOOP + lines)
    assert type(model.objective) is kind
    assert mdpc.solve(model).start_value == value


def test_a_variant_leaves_the_model_as_it_was():
    model = mdpc.parse(LOOP + "discount 1")
    variant = model.replace(objective=model.objective.with_discount(fmpq(1, 2)))
    assert [mdpc.solve(x).start_value for x in (variant, model)] == [Fraction(4, 3), 2]
    for frozen, name in ((model, "objective"), (model.objective, "discount")):
        with pytest.raises(AttributeError, match="cannot be changed"):
            setattr(frozen, name, None)


def test_a_new_criterion_is_one_line_in_the_table(monkeypatch):
    class Myopic(Discounted):
        pass

    def solve_myopic(problem):
        return SOLVERS[Discounted](problem._replace(model=model.replace(objective=Discounted(0))))

    model = mdpc.parse(LOOP + "discount 1/2")
    monkeypatch.setitem(SOLVERS, Myopic, solve_myopic)
    assert mdpc.solve(model.replace(objective=Myopic(fmpq(1, 2)))).start_value == 1
