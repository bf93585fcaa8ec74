"""Tables, policies and logs as pandas writes them when it is given no titles or options."""

import json
from pathlib import Path

import numpy as np
import pytest

import mdpc

SPECS = Path(__file__).parents[2] / "specs"
ROBOT = mdpc.load(SPECS / "recycling_robot.mdp")
FOREST = mdpc.load(SPECS / "forest.mdp")
FOREST_Q = [[26.244, 23.6196], [29.484, 24.6196], [33.484, 25.6196]]


def written(folder, orient, titles, rows):
    frames = {
        "columns": {x: {n: row[at] for n, row in enumerate(rows)} for at, x in enumerate(titles)},
        "list": {x: [row[at] for row in rows] for at, x in enumerate(titles)},
        "split": {"columns": titles, "index": list(range(len(rows))), "data": rows},
        "joined": {"columns": titles, "index": [0] * len(rows), "data": rows},
    }
    (folder / "frame.json").write_text(json.dumps(frames[orient]))
    return folder / "frame.json"


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_a_frame_of_an_array_has_a_column_for_each_action(tmp_path, orient):
    assert mdpc.verify(FOREST, q=written(tmp_path, orient, [0, 1], FOREST_Q))


@pytest.mark.parametrize("orient", ["columns", "list", "split", "joined"])
def test_a_frame_with_titles_is_read_in_each_orientation(tmp_path, orient):
    rows = [[s, a, FOREST_Q[s][a]] for s in range(3) for a in range(2)]
    assert mdpc.verify(FOREST, q=written(tmp_path, orient, ["state", "action", "value"], rows))
    titles = ["state", "action", "reward", "next_state", "done"]
    log = [["high", "wait", 1, "high", False], ["high", "wait", 2, "high", False]]
    verdict = mdpc.verify(ROBOT, transitions=written(tmp_path, orient, titles, log))
    assert verdict.summary == "the spec rules out 1 of the 2 transitions"


def test_a_series_holds_a_policy_s_actions_and_no_q_table(tmp_path):
    (path := tmp_path / "series.csv").write_text(",0\n0,1\n1,1\n2,1\n")
    assert mdpc.evaluate(FOREST, path).V.to_numpy().tolist() == [0, 1, 2]
    with pytest.raises(mdpc.SpecError, match="not laid out as a Q table"):
        mdpc.verify(FOREST, q=path)


def test_a_prediction_may_come_with_no_recurrent_state():
    assert mdpc.verify(FOREST, policy=lambda _: (np.array(0), None))
