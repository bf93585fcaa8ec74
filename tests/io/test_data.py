"""Constants from files, NumPy and pandas, and transition tables as models."""

import json
import math
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import mdpc

pytestmark = pytest.mark.filterwarnings("ignore::mdpc.SpecWarning")

CHAIN = """
const P = [[1, 0], [0, 1]]
const R = [0, 1, 2, 3, 4, 5, 6, 7]
discount 0.9
var x in 0..len(P) - 1
start x = 0
action go { reward R[x % 8], x' ~ P[x] }
"""
LIFE = "Life table, 2020\n\nage,sex,qx,smokes\n50,f,0.01,true\n50,m,1.5%,false\n51,f,1/30,true\n"
TABLE = """state,action,next_state,probability,reward,terminated
home,walk,park,0.7,1,false
home,walk,home,0.3,0,false
park,rest,park,0.5,2,false
park,rest,park,0.5,4,true
home,drive,lake,1,3.5,false
"""


@pytest.fixture
def write(tmp_path):
    def written(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return written


@pytest.fixture
def holds(write):
    def check(declarations, *claims, **settings):
        lines = [declarations, "discount 0", "action a { stay }", *(f"expect {x}" for x in claims)]
        model = mdpc.load(write("spec.mdp", "\n".join(lines)), settings)
        copy = write("elsewhere/copy.mdp", "")
        mdpc.save(model, copy)
        for each in model, pickle.loads(pickle.dumps(model)), copy:
            assert [str(x) for x in mdpc.check(each) if not x.holds] == []

    return check


def start_value(*arguments, **options):
    return mdpc.solve(mdpc.load(*arguments, **options)).start_value


def by_linear_algebra(matrix):
    count = len(matrix)
    return np.linalg.solve(np.eye(count) - 0.9 * np.array(matrix), np.arange(count) % 8)[0]


def test_each_column_has_its_own_type_and_decimals_are_exact(write, holds):
    write("life.csv", LIFE)
    holds(
        'const L = csv("life.csv")',
        'L["qx"] == [1/100, 3/200, 1/30]',
        '[7, 8][L["age"][2] - 50] == 8',
        'L["sex"][1] == "m" and L["smokes"][0]',
    )


def test_keys_may_be_several_and_may_be_symbols(write, holds):
    write("life.csv", LIFE)
    write("grid.csv", "x;y;cost\n0;0;1,5\n0;1;2,25\n")
    holds(
        'enum Sex {f, m}\nconst Q_ = csv("life.csv", key=["age", "sex"], value="qx")\n'
        'const C = csv("grid.csv", key=["x", "y"], value="cost")',
        "Q_[50, m] == 0.015 and Q_[51][f] == 1/30",
        "C == {(0, 0): 1.5, (0, 1): 2.25}",
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda path, matrix: np.savetxt(path, matrix, delimiter=","),
        lambda path, matrix: np.savetxt(path, matrix, header="transitions"),
        lambda path, matrix: pd.DataFrame(matrix).to_csv(path),
        lambda path, matrix: pd.DataFrame(matrix, columns=list("abc")).to_csv(path),
        lambda path, matrix: pd.DataFrame(matrix, list("abc"), list("abc")).to_csv(path),
        lambda path, matrix: pd.DataFrame(matrix).rename_axis("from").to_csv(path),
        lambda path, matrix: pd.DataFrame(matrix, columns=list("abc")).to_csv(path, index=False),
    ],
)
def test_a_matrix_as_programs_save_it(write, save):
    matrix = np.random.default_rng(0).dirichlet([1, 1, 1], 3)
    save(write("P.csv", ""), matrix)
    path = write("chain.mdp", CHAIN.replace("[[1, 0], [0, 1]]", 'matrix("P.csv")'))
    assert start_value(path) == pytest.approx(by_linear_algebra(matrix), rel=1e-14)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, pd.DataFrame, np.float32])
def test_floats_are_read_as_from_arrays_reads_them(write, form):
    matrix = np.random.default_rng(1).dirichlet([1] * 4, 4)
    matrix[1] = 0.7, 0.3, 1 - 0.7 - 0.3, 0
    given = np.asarray(form(matrix))
    arrays = mdpc.from_arrays(given[None], np.arange(4)[:, None], 0.9, start=0)
    found = start_value(write("chain.mdp", CHAIN), {"P": form(matrix)})
    assert found == mdpc.solve(arrays, mode="exact").start_value


def test_a_large_matrix_of_unrelated_floats(write):
    matrix = np.random.default_rng(2).dirichlet([1] * 40, 40)
    np.save(path := write("P.npy", ""), matrix)
    model = mdpc.load(write("chain.mdp", CHAIN), {"P": f"@{path}"})
    mdpc.save(model, copy := write("copy.mdp", ""))
    for each in model, copy:
        low, high = mdpc.solve(each, mode="numeric", tolerance=1e-10).start_bounds
        assert low - 1e-12 <= by_linear_algebra(matrix) <= high + 1e-12


@pytest.mark.parametrize(
    "given",
    [
        {0: 1 / 3, 1: 1 / 3, 2: 1 / 3},
        pd.Series([1 / 3] * 3),
        pd.DataFrame({"units": [0, 1, 2], "share": [1 / 3] * 3}),
        ("D.csv", "units,share\n0,1/3\n1,1/3\n2,1/3\n"),
        ("D.csv", "".join(f"{n},{1 / 3}\n" for n in range(3))),
        ("D.json", json.dumps(dict.fromkeys(range(3), 1 / 3))),
    ],
)
def test_a_setting_takes_the_shape_of_its_default(write, holds, given):
    given = f"@{write(*given)}" if isinstance(given, tuple) else given
    holds("const D = {0: 1}", "D == {0: 1/3, 1: 1/3, 2: 1/3}", D=given)


def test_a_file_replaces_that_of_the_default(write, holds):
    write("life.csv", LIFE)
    other = write("other/life.csv", "qx,note,age\n0.5,a,1\n0.25,b,2\n")
    holds(
        'const A = csv("life.csv")["qx"]\nconst B = csv("life.csv")\nconst C = [[1]]\nconst N = 1',
        'A == [0.5, 0.25] and B["age"] == [1, 2] and C == [[3, 4]] and N == 7',
        A=f"@{other}",
        B=other,
        C=write("C.csv", "3,4"),
        N=write("N.json", "7"),
    )


@pytest.mark.parametrize(
    ("code", "text", "message"),
    [
        ('csv("d.csv")["q"][0] + 1', "a,q\n1,2\n2,n/a\n", "`n/a` at d.csv:3"),
        ('csv("d.csv")["p"]', "a,q\n1,2\n", "there is no column `p`"),
        ('csv("d.csv", key="a", value="q")', "a,q\n1,2\n1.0,3\n", "d.csv:3: the key"),
        ('csv("d.csv", key="a")', "a,q\n1,2\n", "not the arguments"),
        ('csv("d.csv")', "1,2\n3,4\n", "has no header"),
        ('csv("d.csv")', "a,a\n3,4\n", "two columns"),
        ('csv("e.csv")', "", "did you mean `d.csv`"),
        ('matrix("d.csv")', "1,2\n3,nan\n", "d.csv:2: `nan` is not a finite number"),
        ('matrix("d.csv")', "1,x\n3,4\n", "`x` in the first row"),
        ('matrix("d.csv")', "x,7,2\n3,4,5\n", "d.csv:1: `x` is not"),
        ('matrix("d.csv")', ",7,2\n3,4,5\n", "d.csv:1: an empty cell"),
        ('matrix("d.csv")', "#N/A,7\n3,4\n", "`#N/A` in the first row"),
        ('csv("d.csv")["q"][0] + 1', "a,Q\n1,NaN\n2,3\n", "`NaN` at d.csv:2"),
        ('matrix("d.csv")', "0,1\n.5,.5\n1,0\n", "could be data, or the titles"),
        ('matrix("d.csv")', "0\n0.5\n0.5\n", "could be data, or the titles"),
        ('matrix("d.csv")', "0,1,2\n5,6,7\n", "could be data, or the titles"),
        ('matrix("d.csv")', "1,2\n.5,.5\n.1,.9\n", "could be data, or the titles"),
        ('matrix("d.csv")', "a,0,1\nb,1,0\n", "could be data, or the titles"),
        ('matrix("d.csv")', "p\nn/a\n2\n3\n", "`n/a` in the first row"),
        ('matrix("d.csv")', "p\n#DIV/0!\n2\n3\n", "`#DIV/0!` in the first row"),
        ('matrix("d.csv")', "n/a,1\n0,0.5\n", "d.csv:1: `n/a` is not"),
        ('matrix("d.csv")', "a,b\n,3\n3,3\n", "d.csv:2: an empty cell"),
        ('matrix("d.csv")', "a,b,c\n?,2,3\n", "d.csv:2: `.` is not"),
        ('matrix("d.csv")', "1,2,\n#REF!,4,\n", "d.csv:2: `#REF!` is not"),
        ('matrix("d.csv")', "1O\n2\n3\n", "`1O` in the first row"),
        ('matrix("d.csv")', 'p\n""\n2\n3\n', "an empty cell in the first row"),
        ('matrix("d.csv")', 'p\n1\n""\n3\n', "d.csv:3: an empty cell"),
        ('matrix("d.csv")', "a,b,c\n1,,\n3,4,5\n", "d.csv:2: an empty cell"),
        ('matrix("d.csv")', "f,a,b\na,1,x\nb,3,4\n", "`x` in the first row"),
        ('matrix("d.csv")', "a,b\n,2\n,4\n", "d.csv:2: an empty cell"),
        ('matrix("d.csv")', "a,b\n1,\n3,\n", "d.csv:2: an empty cell"),
        ('matrix("d.csv")', "a,b\n$1,2\n$3,4\n", "d.csv:2: `.1` is not"),
        ('matrix("d.csv")', "1,2\n10²,4\n", "d.csv:2: `10²` is not"),
        ('matrix("d.csv")', "f,b,a\na,.1,.9\nb,.2,.8\n", "in different orders"),
        ('matrix("d.csv")', "f,a,b\na,1,5\nb,3,4\nTotal,4,9\n", "d.csv:4: `Total` is the sum"),
        ('matrix("d.csv")', "f,a,b,Total\na,1,5,6\nb,3,4,7\n", "column `Total` is the sum"),
        ('csv("d.csv")', "k,n\na,1\nb,2\nTOTAL:,3\n", "d.csv:4: `TOTAL:` is the sum"),
        ('csv("d.csv")', "k;n\n0;12\n1;1.800\n", "d.csv:3: `1.800` may have"),
    ],
)
def test_bad_data_is_refused_with_its_place(write, code, text, message):
    write("d.csv", text)
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.load(write("spec.mdp", f"const D = {code}\ndiscount 0\naction a {{ stay }}"))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("f,a,b\nx,1,2\ny,3,4\n", "[[1, 2], [3, 4]]"),
        ("f,a,b\nx,0,1\ny,1,0\n", "[[0, 1], [1, 0]]"),
        (",1,2\n,3,4\n", "[[1, 2], [3, 4]]"),
        ("1,2\n# 3,4\n5,6\n", "[[1, 2], [5, 6]]"),
        ("Table 1\n1,2\n3,4\n", "[[1, 2], [3, 4]]"),
        (",Costs,\n1,2,3\n4,5,6\n", "[[1, 2, 3], [4, 5, 6]]"),
        ("%,n\n5,2\n3,4\n", "[[5, 2], [3, 4]]"),
        ('"a" "b"\n"1" 5 6\n"2" 7 8\n', "[[5, 6], [7, 8]]"),
        ("f,0,1+\n0,5,6\n1+,7,8\n", "[[5, 6], [7, 8]]"),
        ("0-4,5-9\n5,6\n", "[5, 6]"),
        ("a,1\nb,2\n", "[1, 2]"),
        ("none,1\npartial,2\ntotal,9\n", "[1, 2, 9]"),
        ("p,\n1.5,\n2,\n", "[1.5, 2]"),
        ("p;\n1,5;\n2;\n", "[1.5, 2]"),
        ("0.25;1.800\n", "[0.25, 1.8]"),
    ],
)
def test_only_titles_and_labels_are_left_out_of_a_matrix(write, holds, text, value):
    write("d.csv", text)
    holds('const D = matrix("d.csv")', f"D == {value}")


@pytest.mark.parametrize(
    ("default", "text", "value"),
    [
        ("{0: 1}", "0,50%\n1,50%\n", "{0: 0.5, 1: 0.5}"),
        ("{0: 1}", ",0\n0,.5\n1,.25\n", "{0: 0.5, 1: 0.25}"),
        ("{0: 1}", ",k,v\n0,5,6\n1,7,8\n", "{5: 6, 7: 8}"),
        ("{0: 1}", "Demand, by day\nunits,share2020\n3,4\n", "{3: 4}"),
        ("{0: true}", "0,true\n1,false\n", "{0: true, 1: false}"),
        ("{0: f}", "0,m\n1,f\n", "{0: m, 1: f}"),
        ('{0: "a"}', "0,x\n1,y\n", '{0: "x", 1: "y"}'),
        ('{"a": "b"}', "k,v\nx,y\n", '{"x": "y"}'),
    ],
)
def test_a_table_by_position_keeps_its_first_row(write, holds, default, text, value):
    holds(f"enum Sex {{f, m}}\nconst D = {default}", f"D == {value}", D=write("d.csv", text))


@pytest.mark.parametrize("text", ["0,n/a\n1,2\n", "0,1\n1,n/a\n2,3\n", "0,\n1,2\n"])
def test_a_gap_in_a_table_is_no_header(write, holds, text):
    with pytest.raises(mdpc.SpecError, match=r"d\.csv"):
        holds("const D = {0: 1}", D=write("d.csv", text))


def test_a_comment_in_a_long_file_costs_no_row(write, holds):
    rows = [f"{n},1" for n in range(2, 602)]
    write("d.csv", "\n".join(["k,n", "1,1", "# 0,1", *rows, "# end"]))
    holds('const D = csv("d.csv")', 'len(D["n"]) == 601 and sum(D["k"]) == 601 * 301')


def test_a_spec_reads_nothing_outside_its_folder(write):
    secret = write("secret.csv", "1,2")
    folder = write("specs/fine.csv", "1,2").parent
    write("specs2/near.csv", "1,2")
    (folder / "link.csv").symlink_to(secret)
    (folder / "up").symlink_to(secret.parent)
    names = "../secret.csv", secret.as_posix(), "link.csv", "up/secret.csv", "../specs2/near.csv"
    for name in names:
        path = write("specs/a.mdp", f'discount 0\naction a {{ reward matrix("{name}")[0] }}')
        with pytest.raises(mdpc.SpecError, match="out of the spec's folder"):
            mdpc.load(path)
        [point] = mdpc.sweep(path, {"discount": [0]}, workers=1)
        assert "cannot read" in point.error


def test_a_sweep_carries_its_data_and_notices_a_change(write):
    text = 'const F = "a.csv"\nconst K = [1]\ndiscount 0\naction a { reward matrix(F)[0] * K[0] }'
    path, journal = write("spec.mdp", text), write("x", "").with_name("journal")
    write("b.csv", "3")
    over = {
        "F": ["a.csv", "b.csv"],
        "K": [f"@{write('k/1.csv', '1')}", f"@{write('k/2.csv', '10')}"],
    }
    for first in 1, 2:
        write("a.csv", str(first))
        with ThreadPoolExecutor(1) as pool:
            points = mdpc.sweep(path, over, journal=journal, executor=pool)
        assert [x.start_value for x in points] == [first, 10 * first, 3, 30]


def test_a_model_outlives_its_files(write):
    data = write("a.csv", "5")
    text = 'const K = 1\ndiscount 0\naction a { reward K * matrix("a.csv")[0] }'
    stored = pickle.dumps(mdpc.load(write("spec.mdp", text)))
    data.unlink()
    assert mdpc.check(model := pickle.loads(stored), "V(start) == 10 with K = 2")[0].holds
    assert [x.start_value for x in mdpc.sweep(model, {"K": [3]}, workers=1)] == [15]


def test_a_transition_table_is_a_model(write):
    solution = mdpc.solve(mdpc.load(path := write("m.csv", TABLE), discount=0.5))
    assert dict(solution.V) == {"home": Fraction(7, 2), "park": 4, "lake": 0}
    assert solution.Q["home", "walk"] == Fraction("2.625")
    assert solution.start_value == 3.5
    assert [x.start_value for x in mdpc.sweep(path, {"discount": [1]}, workers=1)] == [7]


def test_numbered_states_keep_their_numbers(write):
    text = "State;Action;Next State;Probability;Reward\n7;1;2;1;0,5\n2;0;9;1;2\n"
    solution = mdpc.solve(mdpc.load(write("m.csv", text), horizon=5))
    assert dict(solution.V) == {2: 2, 7: 2.5, 9: 0}
    assert (solution.start_value, solution.policy[7]) == (2.5, 1)


def test_names_may_hold_any_text(write):
    text = 'state,action,next_state,probability,reward\n"(0, 1)",go on,a=b c,1,2\na=b c,x,end,1,3'
    model = mdpc.load(write("m.csv", text), discount=1)
    assert dict(mdpc.solve(model).V) == {"(0, 1)": 5, "a=b c": 3, "end": 0}
    assert mdpc.verify(model, v={"(0, 1)": 5, "a=b c": 3}).passed
    mdpc.save(model, copy := write("copy.mdp", ""))
    assert start_value(copy) == 5


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.3", "0.2", r"state home, action walk \(.*m.csv:2\) sum to 0.9"),
        ("0.7", "-0.7", "m.csv:2: `-0.7` is not a probability"),
        ("3.5", "", "m.csv:6: an empty cell"),
        ("park,0.7", "Park,0.7", "m.csv:2: `Park` has no rows of its own, but `park` has"),
        ("park,0.7", "pa rk\u200b,0.7", "has no rows of its own, but `park` has"),
        ("reward", "gain", "no column `reward`"),
    ],
)
def test_a_wrong_transition_table(write, old, new, message):
    with pytest.raises(mdpc.SpecError, match=message):
        mdpc.load(write("m.csv", TABLE.replace(old, new)), discount=0.5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("terminated", "is_over", "are not read: `is_over`"),
        ("home,drive", "Home,drive", "`home` and `Home` are read as two states"),
    ],
)
def test_a_doubtful_transition_table(write, old, new, message):
    with pytest.warns(mdpc.SpecWarning, match=message):
        mdpc.load(write("m.csv", TABLE.replace(old, new)), discount=0.5)


def test_functions(holds):
    phi = (1 + math.erf(1 / math.sqrt(2))) / 2
    holds(
        "",
        "comb(52, 5) == 2598960 and comb(3, 4) == 0 and comb(3, -1) == 0",
        "factorial(20) == prod(1..20) and prod(1 - 1/k for k in 2..9) == 1/9",
        f"normal_cdf(1) == {phi} +- 1e-15",
        "normal_cdf(5, mean=5, sd=2) == 1/2",
        "normalize([1, 3]) == [1/4, 3/4] and normalize({7: 2}) == {7: 1}",
    )
    text = "discount 0\nvar x in 1..3\nstart x = 3\naction a { reward prod(x + k for k in 0..2) }"
    assert mdpc.solve(mdpc.parse(text)).start_value == 60


@pytest.mark.parametrize("call", ["bias(n=1)", "mean(k for k in 1..2)"])
def test_an_unknown_function_is_called_unknown(call):
    with pytest.raises(mdpc.SpecError, match="unknown function"):
        mdpc.parse(f"discount 0\naction a {{ reward {call} }}")


def test_damaged_data_never_crashes(write):
    generator, pieces = random.Random(0), [*',;"\n\t .-e/%#0', "", "nan", "1e999", "é", "[", "\0"]
    reads = ['csv("d.csv")', 'csv("d.csv", key=["age", "sex"], value="qx")', 'matrix("d.csv")']
    specs = [f"const D = {x}\ndiscount 0\naction a {{ stay }}" for x in reads]
    specs += [f"const S = {x}\ndiscount 0\naction a {{ stay }}" for x in ("[1]", "{1: 2}", "[[1]]")]
    loaded = 0
    for _ in range(300):
        text = list(generator.choice([LIFE, TABLE, ",0,1\n0,.5,.5\n1,1,0\n", "1,2\n3,4"]))
        for _ in range(generator.randrange(4)):
            text[generator.randrange(len(text))] = generator.choice(pieces)
        data, spec = write("d.csv", "".join(text)), generator.choice([*specs, ""])
        path, settings = write("s.mdp", spec) if spec else data, {"S": data} if "S" in spec else {}
        try:
            with warnings.catch_warnings(action="error", category=RuntimeWarning):
                loaded += mdpc.load(path, settings, discount=0).state_count > 0
        except (mdpc.SpecError, mdpc.LimitError):
            pass
    assert loaded > 30
