"""Limits are stated, can be raised, and refuse hostile input with its cause."""

import io
import re
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from flint import fmpq

import mdpc
from mdpc.base import limits
from mdpc.base.numbers.arithmetic import add_up
from mdpc.cli import COMMANDS
from tests.lang.test_hostile_sizes import REFUSED, lines, steps
from tests.processes import INVEST, SPECS, on_linux, run

ROOT = Path(__file__).parents[2]
COUNTER = "discount 0.9\nvar x in 0..10^12\nstart x = 0\naction go { x' = x + 1 }"


def test_the_manual_states_every_limit():
    manual = (ROOT / "docs" / "limits.md").read_text("utf-8")
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) \|(.*)", manual, re.MULTILINE)
    assert {name: int(value.replace(",", "")) for name, value, _ in rows} == limits.DEFAULTS
    for name, value, meaning in rows:
        if most := limits.CEILINGS.get(name):
            assert f"{most:,}" in value + meaning


def test_every_limit_is_used_and_every_named_one_exists():
    source = "".join(path.read_text("utf-8") for path in ROOT.glob("mdpc/**/*.py"))
    used = re.findall(r'(?:\blimits\.|\blimit="|\bmost=")([A-Z_]+)\b', source)
    assert {*used, "SPEC_BYTES"} - {"NAME"} == limits.DEFAULTS.keys()


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "lsp"])
def test_every_command_takes_the_flag(command, name, tmp_path):
    needs = {
        "verify": ["--policy", "uniform"],
        "learn": ["--agent", "q-learning"],
        "show": ["-o", tmp_path / "m.dot"],
        "sweep": ["--over", "gamma=0.5"],
        "convert": ["-o", tmp_path / "m.npz"],
    }
    ran = command(name, INVEST, *needs.get(name, []), "--limit", "spec_bytes=1e1")
    assert ran.code == 3
    assert "--limit SPEC_BYTES=N" in ran.err
    assert limits.DEFAULTS["SPEC_BYTES"] == limits.SPEC_BYTES


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("STATE=5", "did you mean `STATES`?"),
        *((f"STATES={x}", "must be a whole number") for x in ("many", "-1", "0.5", "nan", "inf")),
        ("STATES=1e999999999", "from 0 to 2,000,000,000"),
        ("STATES", "expected NAME=VALUE"),
    ],
)
def test_a_wrong_limit_is_bad_input(command, setting, message):
    ran = command("solve", INVEST, "--limit", setting)
    assert (ran.code, message in ran.err) == (2, True)


def chain(length):
    functions = "def f0(a) = a\n" + lines("def f{after}(a) = f{n}(a) + 1", length)
    return steps(f"reward f{length}(x)", functions)


@pytest.mark.parametrize(
    ("name", "least", "text"),
    [
        ("NESTING", 200, chain(199)),
        ("NESTING", 200, steps("end", lines("const c{n} = c{after}", 199) + "const c199 = 0")),
        ("NESTING", 200, steps(f"reward {'(x + ' * 199}1{')' * 199}")),
        ("NUMBER_BITS", 200, steps("reward 2^200")),
        ("COLLECTION_SIZE", 6, steps("end", "const L = [[1, 2, 3], [4, 5, 6]]")),
        ("LOOP_ROUNDS", 7, steps("for i in 1..7 { reward i }")),
        ("ARRAY_LENGTH", 3, steps("end", "var up[3] in bool")),
        ("START_CANDIDATES", 4, steps("end")),
        ("OUTCOMES", 5, steps("n ~ uniform(1..5)")),
        ("DRAW_BITS", 150, steps("n ~ binomial(5, 1/7)")),
        ("OPEN_PATHS", 4, steps("x' ~ uniform(0..3)")),
        ("CHOICES_PER_STATE", 9, steps("end", "action bid(n in 1..9) { end }")),
        ("STATES", 4, steps("end")),
        ("BRANCHES", 8, steps("end")),
        ("HORIZON", 12, steps("end", "horizon 12")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_the_limit_that_lifts_it(name, least, text):
    with mdpc.set_limits(**{name: least - 1}), pytest.raises(mdpc.LimitError) as refusal:
        mdpc.parse(text)
    assert f"--limit {name}=N" in str(refusal.value)
    with mdpc.set_limits(**{name: least}):
        assert mdpc.solve(mdpc.parse(text)).start_value >= 0


@pytest.mark.slow
def test_the_deepest_nesting_allowed_fits_the_stack(tmp_path):
    most, path = limits.CEILINGS["NESTING"], tmp_path / "deep.mdp"
    blocks = steps(f"{'if x > 0 { ' * (most - 1)}reward 1{' }' * (most - 1)}")
    for text, value in (chain(most - 1), "10005"), (blocks, "7.5"):
        path.write_text(text)
        ran = run("solve", path, "--summary", "--limit", f"NESTING={most}")
        assert (ran.stderr, ran.stdout.split()[-1]) == ("", value)


@pytest.mark.slow
def test_limits_reach_worker_processes(command):
    sweep = "sweep", SPECS / "invest.mdp", "--over", "gamma=0.1,0.2", "--jobs", 2
    ran = command(*sweep, "--limit", "STATES=1")
    assert (ran.code, "--limit STATES=N" in ran.err) == (3, True)


def doubled(name, declare="const"):
    step = f"{declare} {name}{{after}} = [{name}{{n}}, {name}{{n}}]"
    return f"{declare} {name}0 = [{'1' if declare == 'const' else 'x'}]\n" + lines(step, 60)


HOSTILE = {
    "doubled constants": (steps("if a60 == b60 { end }", doubled("a") + doubled("b")), "items"),
    "doubled locals": (steps(doubled("a", "let") + "if a60 == a60 { end }"), "items"),
    "doubled tables": (
        steps("end", "const t0 = 0\n" + lines("const t{after} = {{0: t{n}, 1: t{n}}}", 60)),
        "items",
    ),
    "repeated lists": (
        steps("end", "const M = [i for i in 1..10^4]\nconst L = {M for i in 1..10^4}"),
        "items",
    ),
    "sums of sums": (steps("reward sum(sum(j..10^7) for j in 1..10^6)"), "counting the loops"),
    "long draw": (steps("n ~ geometric(0.3, max=10^6)"), "too long to compute"),
    "growing fractions": ("horizon 10^6\ndiscount 0.9\naction go { reward 1 }", "would grow past"),
    "endless horizon": ("horizon 10^9\naction go { reward 1 }", "horizon is too long"),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_is_refused(name):
    text, cause = HOSTILE[name]
    with pytest.raises(mdpc.LimitError, match=f"(?s){cause}.*to raise the limit"):
        mdpc.solve(mdpc.parse(text), mode="exact")


@pytest.mark.slow
def test_sixty_modules_that_synchronise_are_refused():
    module = "module m{n} v{n} : bool; [a] true -> true; [a] true -> (v{n}'=true); endmodule"
    refused = pytest.raises(mdpc.LimitError, match="a state has over 1,000,000 choices")
    with mdpc.set_limits(STATES=1e6, CHOICES_PER_STATE=1e6), refused:
        mdpc.parse("mdp\n" + lines(module, 60), property="Pmax=? [ F v0 ]")


def test_a_vast_horizon_is_solved_exactly_where_values_settle():
    text = "horizon 10^9\nvar x in 0..1500\nstart x = 0\nterminal x == 1500\n"
    model = mdpc.parse(text + "action go { x' = x + 1, reward 1/3 }")
    assert mdpc.solve(model, mode="exact").start_value == 500


@pytest.mark.parametrize("count", [0, 1, 127, 128, 129, 1000])
def test_long_sums_are_exact(count):
    for term in (lambda k: Fraction(1, k + 1), lambda k: Fraction(k - 9, 7 ** (800 + k % 5))):
        terms = [term(k) for k in range(count)]
        found = add_up(fmpq(x.numerator, x.denominator) for x in terms)
        assert Fraction(int(found.numerator), int(found.denominator)) == sum(terms)


@pytest.mark.slow
def test_draws_with_ten_thousand_outcomes_are_exact():
    def mean(draw):
        model = mdpc.parse(f"discount 1\naction go {{ n ~ {draw}, reward n, end }}")
        return mdpc.solve(model, mode="exact").start_value

    assert mean("binomial(10000, 0.3)") == 3000
    assert mean("geometric(0.3, max=10000)") == (1 - Fraction(7, 10) ** 10000) / Fraction(3, 10)


def test_a_vast_index_space_needs_no_dense_table():
    text = "discount 0.9\nvar x in 0..2^24 - 1\nstart x = 0\naction go(n in 1..500) { reward n }"
    model = mdpc.parse(text)
    solution = mdpc.solve(model)
    with pytest.raises(mdpc.LimitError, match=r"shape \(16777216, 500\)"):
        solution.Q.to_numpy()
    assert mdpc.verify(model, q=dict(solution.Q)).verdict == "pass"


def terabyte_archive(path):
    header = io.BytesIO()
    description = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, description)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("P.npy", header.getvalue() + bytes(10**6))
        archive.filelist[0].file_size = 8 * 10**12


CAPPED = {
    **{name: REFUSED[name] for name in ("tower", "round brackets", "free variables", "draw")},
    "harmonic sum": (steps("reward sum(1/i for i in 1..9000000)"), "sum has more than"),
    "archive": (None, "unpacks to 8,000,000,000,000 bytes"),
}


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize("name", CAPPED)
def test_refused_under_a_cap_on_memory_and_time(name, tmp_path):
    text, cause = CAPPED[name]
    path = tmp_path / ("m.mdp" if text else "m.npz")
    path.write_text(text) if text else terabyte_archive(path)
    ran = run("solve", path, shell="ulimit -v 1000000 -t 20; exec {}")
    assert (ran.returncode, cause in ran.stderr, "--limit" in ran.stderr) == (3, True, True)


@on_linux
@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "flags", "cap"),
    [
        (COUNTER, ["--limit", "MEMORY=3e8"], "4000000"),
        (COUNTER, [], "1200000"),
        (
            steps("end", "const L = [2^10^6 + i for i in 1..10^6]"),
            ["--limit=MEMORY=2e8"],
            "4000000",
        ),
        (steps("end", "const L = [2^10^6 / i for i in 3..10^6]"), [], "500000"),
    ],
    ids=["exploring", "exploring, capped", "constants", "flint, capped"],
)
def test_a_job_that_outgrows_memory_stops_with_a_message(text, flags, cap, tmp_path):
    (tmp_path / "m.mdp").write_text(text)
    ran = run("solve", tmp_path / "m.mdp", *flags, shell=f"ulimit -c 0 -v {cap}; exec {{}}")
    assert (ran.returncode, "memory" in ran.stderr, "Traceback" in ran.stderr) == (3, True, False)
    assert ("--limit MEMORY=N" in ran.stderr) == bool(flags)


@on_linux
def test_solving_in_python_stops_when_memory_runs_out():
    model = mdpc.parse("horizon 10^6\naction go { reward 1 }")
    with mdpc.set_limits(MEMORY=1e6), pytest.raises(mdpc.LimitError, match="GB of memory"):
        mdpc.solve(model, mode="exact")
