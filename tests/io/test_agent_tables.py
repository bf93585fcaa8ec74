"""Every layout of a table gives the same numbers, and a broken one says what is wrong."""

import json
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import mdpc
from mdpc.cli import main
from mdpc.io.agent_tables import read_q, read_v, read_visits
from mdpc.io.layouts.arrays import Transposed

SPECS = Path(__file__).parents[2] / "specs"
INVEST = mdpc.load(SPECS / "invest.mdp")
LAKE = mdpc.load(SPECS / "frozen_lake.mdp")
STOCK = mdpc.load(SPECS / "inventory.mdp")
NAMED = {"A": {"cash_out": 3, "invest": 4.5, "gamble": 3.2}, "B": {"collect": 5}}
ARRAY = np.array([[3, 4.5, 3.2, 99], [99, 99, 99, 5]])
LONG = "state,action,value\nA,cash_out,3\nA,invest,4.5\nA,gamble,3.2\nB,collect,5\n"
WIDE = "state,cash_out,invest,gamble,collect\nA,3,4.5,3.2,\nB,,,,5\n"
SEMICOLONS = LONG.replace(",", ";").replace(".", ",")
MOVES = ["move(left)", "move(down)", "move(right)", "move(up)"]
GRID = np.arange(64).reshape(4, 4, 4) / 8


@pytest.fixture
def saved(tmp_path):
    def save(text, name="q.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def by_index(model):
    """What a table by index should give for each choice."""
    return model.states.indices[model.graph.owners()], model.action_of_choice


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        WIDE,
        SEMICOLONS,
        "sep=;\n" + SEMICOLONS,
        "\ufeff" + LONG.replace("\n", "\r\n"),
        LONG.replace("\n", "\r"),
        LONG.replace(",", "\t"),
        LONG.replace(",", "   "),
        LONG.replace(",", " , "),
        LONG.replace("\n", ",,\n"),
        LONG.replace("\n", "\n\n,,\n"),
        LONG + LONG,
        "Q values by state, seed 3\n\n" + LONG,
        LONG.replace("state,action,value", " State , ACTION ,Q-Value"),
        LONG.replace("state,action,value\n", ""),
        LONG.replace("4.5", "9/2").replace("3.2", "np.float64(3.2)").replace(",5", ",tensor(5.)"),
        LONG.replace("A,", "0,").replace("B,", "1.0,").replace("invest", "1"),
        ",state,action,value\n0,A,cash_out,3\n1,A,invest,4.5\n2,A,gamble,3.2\n3,B,collect,5\n",
        "cost,action,state\n-3,cash_out,A\n'-4.5,invest,A\n−3.2,gamble,A\n-5,collect,B\n",
        WIDE.replace("state", ""),
        WIDE.replace("state", "Unnamed: 0"),
        WIDE.replace("cash_out,invest,gamble,collect", "0,1,2,3"),
        "cash_out,invest,gamble,collect\n3,4.5,3.2,\n,,,5\n",
        ",0,1,2,3\n0,3,4.5,3.2,0\n1,0,0,0,5\n",
        "0,1,2,3\n3,4.5,3.2,0\n0,0,0,5\n",
        "# saved by numpy\n3.0e+00 4.5e+00 3.2e+00 nan\nnan nan nan 5.0e+00\n",
        "3;4,5;3,2;0\n0;0;0;5\n",
        "3,4.5,3.2,\n,,,5\n",
    ],
)
def test_delimited_text(saved, text):
    assert read_q(INVEST, saved(text)).values.tolist() == [[3, 4.5, 3.2, 5]]


FLAT = {(state, action): x for state, own in NAMED.items() for action, x in own.items()}


@pytest.mark.parametrize(
    "given",
    [
        NAMED,
        FLAT,
        ARRAY,
        ARRAY.tolist(),
        {"A": ARRAY[0], "B": ARRAY[1]},
        {0: list(ARRAY[0]), np.int64(1): {3: 5}},
        {str(key): x for key, x in FLAT.items()},
        {"cash_out": {"A": 3}, "invest": {"A": 4.5}, "gamble": {"A": 3.2}, "collect": {"B": 5}},
        [{"state": s, "action": a, "value": x} for (s, a), x in FLAT.items()],
        lambda state: NAMED[state],
        lambda state: ARRAY[state],
        lambda obs: dict(enumerate(ARRAY)).get(obs),
        lambda state, action: NAMED[state][action],
        lambda state, action: ARRAY[state, action],
        mdpc.solve(INVEST).Q,
    ],
)
def test_python_values(given):
    assert read_q(INVEST, given).values.tolist() == [[3, 4.5, 3.2, 5]]


def test_json_and_numpy_files(saved, tmp_path):
    np.save(tmp_path / "q.npy", ARRAY)
    np.savez(tmp_path / "q.npz", q=ARRAY, seed=3)
    lines = [json.dumps({"state": s, "action": a, "q": x}) for (s, a), x in FLAT.items()]
    texts = {
        "q.json": json.dumps(NAMED),
        "q.jsonl": "\n".join(lines),
        "a.json": str(ARRAY.tolist()),
    }
    for path in [tmp_path / "q.npy", tmp_path / "q.npz", *map(saved, texts.values(), texts)]:
        assert read_q(INVEST, path).values.tolist() == [[3, 4.5, 3.2, 5]]


@pytest.mark.parametrize(
    ("header", "state"),
    [
        ("state", '"row={r},col={c}"'),
        ("state", '"col = {c}, row = {r}"'),
        ("state", "row={r},col={c}"),
        ("state", '"({r}, {c})"'),
        ("state", "({r}, {c})"),
        ("state", "[{r}. {c}.]"),
        ("state", '"(np.int64({r}), np.int64({c}))"'),
        ("state", "\"{{'row': {r}, 'col': {c}}}\""),
        ("state", "{i}"),
        ("Col,Row", "{c},{r}"),
    ],
)
def test_ways_to_write_a_state(saved, header, state):
    rows = [
        f"{state.format(r=r, c=c, i=4 * r + c)},{MOVES[a] if r else a},{GRID[r, c, a]}"
        for r, c, a in np.ndindex(4, 4, 4)
    ]
    table = read_q(LAKE, saved("\n".join([f"{header},action,value", *rows])))
    assert (table.values[0] == GRID.reshape(16, 4)[by_index(LAKE)]).all()


@pytest.mark.parametrize(
    "given",
    [
        GRID,
        GRID.reshape(16, 4).astype(np.float32),
        {key: GRID[key] for key in np.ndindex(4, 4, 4)},
        {((r, c), a): GRID[r, c, a] for r, c, a in np.ndindex(4, 4, 4)},
        {
            key: dict(zip(["left", "DOWN", "right", "up"], GRID[key], strict=True))
            for key in np.ndindex(4, 4)
        },
        lambda row, col: GRID[row, col],
        lambda col, row, action: GRID[row, col, action],
    ],
)
def test_an_axis_for_each_variable(given):
    assert (read_q(LAKE, given).values[0] == GRID.reshape(16, 4)[by_index(LAKE)]).all()


def test_observations():
    wanted = GRID.reshape(16, 4)[by_index(LAKE)]
    assert (read_q(LAKE, lambda x: x @ GRID.reshape(16, 4), "one_hot").values == wanted).all()
    assert (read_q(LAKE, lambda x: GRID[x], "tuple").values == wanted).all()


STEPS = np.arange(48.0).reshape(3, 4, 4)


@pytest.mark.parametrize(
    "given",
    [
        STEPS,
        STEPS.reshape(12, 4),
        np.concatenate([STEPS, STEPS[:1]]),
        [dict(enumerate(step)) for step in STEPS],
        {t: dict(enumerate(step)) for t, step in enumerate(STEPS)},
        {key: STEPS[key] for key in np.ndindex(3, 4, 4)},
        {(t, f"stock={s}"): STEPS[t, s] for t, s in np.ndindex(3, 4)},
        [
            {"step": t, "stock": s, "action": a, "q": STEPS[t, s, a]}
            for t, s, a in np.ndindex(3, 4, 4)
        ],
        lambda step, stock: STEPS[step, stock],
    ],
)
def test_steps_of_a_horizon(given):
    table = read_q(STOCK, given)
    assert table.has_steps
    assert (table.values == STEPS[:, *by_index(STOCK)]).all()


@pytest.mark.parametrize(
    "text",
    [
        "state,value\nB,5\nA,4.5",
        "4.5\n5\n",
        "4.5,5",
        "value\n4.5\n5",
        ",0\nA,4.5\nB,5",
        "A,4.5\nB,5",
    ],
)
def test_state_values(saved, text):
    assert read_v(INVEST, saved(text)).values.tolist() == [[4.5, 5]]


def test_an_irregular_row_far_down(saved):
    rows = "A,invest,4.5\n" * 1500
    assert read_q(INVEST, saved(f"{LONG[:-12]}{rows},,\n{rows}B,collect,5")).values[0, 3] == 5
    with pytest.raises(mdpc.SpecError, match=r"q\.csv:1507: `C` is not a state"):
        read_q(INVEST, saved(f"{LONG}{rows}\nC,collect,5"))


def test_missing_entries_stay_visible(saved):
    table = read_q(
        INVEST, saved("state,action,value\nA,invest,nan\nA,gamble,\nB,collect,5\nB,invest,7")
    )
    assert np.isnan(table.values).tolist() == [[True, True, True, False]]
    assert table.given.tolist() == [[False, True, False, True]]
    assert table.unavailable.values.tolist() == [7]


def test_visits_default_to_none():
    assert read_visits(INVEST, {"A": {"invest": 7}}).values.tolist() == [[0, 7, 0, 0]]
    with pytest.raises(mdpc.SpecError, match="action invest cannot have been visited -7 times"):
        read_visits(INVEST, {"A": {"invest": -7}})


def test_a_solution_of_a_cost_model_is_read_as_rewards():
    model = mdpc.parse("discount 1\nminimize cost\nstate A { action go { cost 2, end } }")
    assert read_v(model, mdpc.solve(model).V).values.tolist() == [[-2]]


def test_a_bare_number_is_an_index_or_a_value_but_never_a_guess(saved):
    model = mdpc.parse("discount 0\nvar x in 1..3\naction go { stay }")
    for text in "state,v\n0,1\n1,2\n2,3", "state,v\n1,1\n2,2\n3,3", "x,v\n1,1\n2,2\n3,3":
        assert read_v(model, saved(text)).values[0, model.states.order].tolist() == [1, 2, 3]
    with pytest.raises(mdpc.SpecError, match="could be a state's index or a value of x"):
        read_v(model, saved("state,v\n1,1\n2,2"))


def test_states_wider_than_a_word():
    model = mdpc.parse(
        "discount 0\nvar x in 0..10^12\nvar y in 0..10^12\nstart x = 0, y = 256\n"
        "action go { x' = min(x + 256, 512) }"
    )
    by_name = {"x=512,y=256": 3, (0, 256): 1, 1: 2, "x=1,y=1": 99}
    assert read_v(model, by_name).values.tolist() == [[1, 2, 3]]


def test_a_transposed_array_is_named():
    with pytest.raises(Transposed) as caught:
        read_q(INVEST, ARRAY.T)
    assert (caught.value.turned == ARRAY).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no table"),
        ("state,action,value\n", "a header, but no rows"),
        (LONG.replace("B,", "C,"), r"q.csv:5: `C` is not a state"),
        (LONG.replace("invest", "invset"), r"(?s)q.csv:3: `invset` is not an action.*`invest`"),
        (LONG.replace("4.5", "high"), r"q.csv:3: `high` is not a number, in the column `value`"),
        (LONG.replace("4.5", "4,5"), "q.csv:3: this row has 4 cells, but the header has 3"),
        (LONG.replace("invest,", ""), "q.csv:3: this row has 2 cells"),
        (LONG.replace("invest", ""), "q.csv:3: this row has a number, but no action"),
        (LONG.replace("invest", '"invest'), "quotation mark"),
        (LONG + "A,invest,4\n", r"q.csv:6: state A, action invest is given twice, as 4.5 \(.*:3\)"),
        (SEMICOLONS.replace("4,5", "4.5"), "has a decimal comma, but `4.5`"),
        ("state\taction\tvalue\nA\tinvest\t1,234", "a decimal comma or a thousands separator"),
        ("state,value\nA,4.5", "is not laid out as a Q table"),
        ("state,action,value,cost\nA,invest,1,1", "both a `value` and a `cost`"),
        ("state,action,value,Value\nA,invest,1,2", "two columns called"),
        (WIDE.replace("invest", "invset"), "the column `invset` is not an action"),
        ("1,2,3\n4,5,6", r"(?s)has the shape \(2, 3\).*\(2, 4\)"),
    ],
)
def test_faults_are_named(saved, text, message):
    with pytest.raises(mdpc.SpecError, match=message):
        read_q(INVEST, saved(text))


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "q.npy", np.array([NAMED]))
    with pytest.raises(mdpc.SpecError, match="pickled objects"):
        read_q(INVEST, tmp_path / "q.npy")


@pytest.mark.slow
def test_tensors_networks_and_frames():
    torch, pandas = pytest.importorskip("torch"), pytest.importorskip("pandas")
    network = torch.nn.Linear(16, 4, bias=False)
    network.weight.data = torch.tensor(GRID.reshape(16, 4).T).float()
    frame = pandas.DataFrame(GRID.reshape(16, 4))
    long = frame.rename_axis(index="state", columns="action").stack().rename("value")
    for given in network, network.weight.T, frame, frame.set_axis(MOVES, axis=1), long:
        assert (read_q(LAKE, given).values == GRID.reshape(16, 4)[by_index(LAKE)]).all()


@pytest.mark.parametrize("form", ["csv", "json"])
@pytest.mark.parametrize("policy", [[], ["--policy", "uniform"]], ids=["optimal", "uniform"])
@pytest.mark.parametrize(
    "spec",
    [
        "invest_zh.mdp",
        "inventory.mdp",
        "sysadmin.mdp",
        "gym:FrozenLake-v1",
        "minimize cost\nvar value in -1..1\nvar step in bool\nterminal value == 1\n"
        "action v(a in 0..1, b in -1..0) { cost 2 + a + b, value' = value + 1 }",
        "var state in 1..3\naction value { reward state }\naction cost { reward 2 }",
        "state state { action action { goto v }, action s { reward 1 } }\nterminal state v",
    ],
)
def test_whatever_solve_writes(spec, policy, form, saved, capsys):
    path = spec if ":" in spec else saved(spec, "m.mdp") if "\n" in spec else SPECS / spec
    assert main(["solve", str(path), "--discount", "0.5", "--format", form, *policy]) == 0
    written = saved(capsys.readouterr().out, f"solved.{form}")
    with warnings.catch_warnings(action="ignore"):
        model = mdpc.load(path, discount=0.5)
    solution = mdpc.evaluate(model, "uniform") if policy else mdpc.solve(model)
    assert read_q(model, written).values[0] == pytest.approx(solution.action_values.floats)
    assert read_v(model, written).values[0] == pytest.approx(solution.values.floats)
    if model.objective.horizon is None:
        assert mdpc.evaluate(model, written).V == solution.V


@pytest.mark.parametrize("state_keys", [["A", "B"], [0, 1], np.arange(2)])
@pytest.mark.parametrize("action_keys", [INVEST.actions, range(4), np.arange(4)])
def test_default_dictionaries_by_name_or_number(state_keys, action_keys):
    nested, flat, rows = defaultdict(lambda: defaultdict(float)), defaultdict(float), {}
    for s, row in zip(state_keys, ARRAY, strict=True):
        rows[s] = row
        for a, x in zip(action_keys, row, strict=True):
            nested[s][a] = flat[s, a] = x
    for function in (
        lambda s, a: nested[s][a],
        lambda s, a: 0 if s in {"nowhere", 7} or s == "nowhere" else flat[s, a],
        lambda s, a: flat.get((s, a), 0),
        lambda s: rows.get(s, np.zeros(4)),
    ):
        assert read_q(INVEST, function).values.tolist() == [[3, 4.5, 3.2, 5]]
    assert (len(flat), [len(row) for row in nested.values()]) == (8, [4, 4])


def test_a_cached_function_is_read_alike_twice():
    rows = dict(enumerate(ARRAY))
    cached = cache(lambda s, a: rows.get(s, np.zeros(4))[a])
    for _ in range(2):
        assert read_q(INVEST, cached).values.tolist() == [[3, 4.5, 3.2, 5]]


def test_a_data_frame_by_number_in_a_function():
    frame = pytest.importorskip("pandas").DataFrame(ARRAY)
    for function in (lambda s, a: frame.loc[s, a], lambda s, a: frame.iloc[s, a]):
        assert read_q(INVEST, function).values.tolist() == [[3, 4.5, 3.2, 5]]


def test_dictionaries_that_mix_or_lack_names_and_numbers():
    table = defaultdict(float, {0: 1.0, "B": 2.0})
    with pytest.raises(mdpc.SpecError, match="state among both names and numbers"):
        read_v(INVEST, lambda s: table[s])
    table = defaultdict(float, {(0, 0): 1.0})
    with pytest.warns(mdpc.SpecWarning, match="finds no state in its `defaultdict`"):
        read_v(INVEST, lambda s: table[s])


NUMBERED = mdpc.from_arrays(np.tile(np.eye(16), (4, 1, 1)), np.zeros(16), 0.5)
ROWS = GRID.reshape(16, 4)


@pytest.mark.parametrize("model", [LAKE, NUMBERED])
@pytest.mark.parametrize("first", [None, "", "state"])
@pytest.mark.parametrize(
    "titles",
    [
        "left down right up",
        "action_0 action_1 action_2 action_3",
        "a1 a2 a3 a4",
        "Q0 Q1 Q2 Q3",
        "Q_left Q_down Q_right Q_up",
        "Q(left) Q(down) Q(right) Q(up)",
    ],
)
def test_titles_of_action_columns(saved, model, first, titles):
    lines = [[first, *titles.split()], *([s, *row] for s, row in enumerate(ROWS))]
    text = "\n".join(",".join(map(str, line[first is None :])) for line in lines)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        assert (read_q(model, saved(text)).values == ROWS[by_index(model)]).all()
    assert len(notes) == (model is NUMBERED and "left" in titles)


@pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")
@pytest.mark.parametrize("model", [LAKE, NUMBERED])
@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize(
    "header",
    [
        "Q values",
        "Q table after training",
        "Q table, alpha=0.1",
        "rows are states, columns are actions",
        "state x action",
        "left down right up",
        "Q-learning\nleft,down,right,up",
    ],
)
def test_the_comments_of_savetxt(tmp_path, model, delimiter, header):
    np.savetxt(tmp_path / "q.txt", ROWS, delimiter=delimiter, header=header, footer="a b c")
    assert (read_q(model, tmp_path / "q.txt").values == ROWS[by_index(model)]).all()


def test_a_commented_header_orders_the_columns(tmp_path):
    np.savetxt(tmp_path / "q.csv", ROWS[:, ::-1], delimiter=",", header="up right down left")
    assert (read_q(LAKE, tmp_path / "q.csv").values == ROWS[by_index(LAKE)]).all()
