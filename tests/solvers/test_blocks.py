"""A linear system that is split between threads has the same solution."""

import numpy as np
import pytest

from mdpc.model.graph import INDEX
from mdpc.solvers.guess import linear_systems
from mdpc.solvers.guess.submodel import Submodel

SIZE, WIDTH = 60, 3


@pytest.mark.parametrize("least_split", [0, SIZE + 1])
@pytest.mark.parametrize("relaxation", [0.0, 0.85])
def test_both_methods_agree_with_a_dense_solve(least_split, relaxation, monkeypatch):
    monkeypatch.setattr(linear_systems, "_LEAST_SPLIT", least_split)
    generator, states = np.random.default_rng(0), np.arange(SIZE + 1, dtype=INDEX)
    rows = states[:-1].repeat(WIDTH)
    successor = ((rows + generator.integers(1, SIZE, len(rows))) % SIZE).astype(INDEX)
    weight, reward = np.full(len(rows), 0.33), generator.random(SIZE)
    numbers, unit = (reward, np.full(SIZE, 0.01)), generator.uniform(1e-10, 1e-9, SIZE)
    each, graph = states[:-1], (states, states * INDEX(WIDTH), successor)
    part = Submodel(*graph, weight, *numbers, each, np.zeros(SIZE), each, unit, 0.0)
    matrix = np.eye(SIZE)
    np.subtract.at(matrix, (rows, successor), weight)
    expected = pytest.approx(np.linalg.solve(matrix, reward), rel=1e-8)
    system = linear_systems.policy_system(part, relaxation, linear_systems.allocate_system(part))
    assert len(system) == (1 if least_split else 2)
    assert linear_systems.factorise_and_solve(system) * unit == expected
    assert linear_systems.bicgstab(system, 1e-13, 100)[0] * unit == expected
