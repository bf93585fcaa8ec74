"""The gap between the bounds on POMDP files, against SARSOP's.

`python -m benchmarks.pomdps FOLDER [--sarsop PROGRAM]` solves every `.pomdp` file under the folder.
With the path of SARSOP's `pomdpsol` it runs that too. Otherwise it uses the figures recorded below,
which come from one run each on one core, by processor time.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from statistics import geometric_mean
from time import process_time

import mdpc

Interval = tuple[float, float]
# SARSOP's bounds after 10 s and after 100 s.
RECORDED: dict[str, tuple[Interval, Interval]] = {
    "network": ((34.5334, 34.5882), (34.5334, 34.5495)),
    "Hallway": ((0.971, 1.219), (0.996, 1.205)),
    "Hallway2": ((0.276, 0.927), (0.370, 0.902)),
    "TagAvoid": ((-6.328, -1.391), (-6.180, -2.108)),
    "RockSample_5_5": ((19.237, 20.960), (19.237, 20.301)),
}
# The values of those that it closes to 0.001 within a second.
CLOSED = {"Tiger": 19.3714, "shuttle": 32.8897, "tmaze5": 1.91319, "RockSample_4_4": 17.9245}
_PRECISION = 1e-3
# A row of its log: time, trials, backups, lower, upper, gap, vectors, beliefs.
_ROW = re.compile(r"(?m)^\s*([\d.e+-]+)\s+\d+\s+\d+\s+(\S+)\s+(\S+)\s+\S+\s+\d+\s+\d+\s*$")


def sarsop_bounds(program: Path, path: Path) -> tuple[Interval, Interval]:
    command = [program.resolve(), path.resolve(), "--timeout", "100", "--precision", "0.001"]
    with tempfile.TemporaryDirectory() as folder:
        log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    rows = [[float(x) for x in row] for row in _ROW.findall(log)]
    early = next((row for row in rows if row[0] >= 10), rows[-1])
    return (early[1], early[2]), (rows[-1][1], rows[-1][2])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pomdps", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sarsop", type=Path, metavar="PROGRAM")
    options = parser.parse_args()
    warnings.simplefilter("ignore", mdpc.SpecWarning)
    mdpc.solve(Path(__file__).parents[1] / "specs" / "tiger.mdp", mode="numeric")
    print("SARSOP runs side by side." if options.sarsop else "SARSOP's figures are recorded ones.")
    print("\n| File | Seconds | Lower | Upper | Gap | SARSOP, 10 s | SARSOP, 100 s | Note |")
    print("|---|--:|--:|--:|--:|--:|--:|---|")
    shares, all_overlap = [], True
    for path in sorted(x for x in options.folder.rglob("*") if x.suffix.lower() == ".pomdp"):
        began, theirs = process_time(), RECORDED.get(path.stem)
        try:
            model = mdpc.load(path)
        except mdpc.SpecError as error:
            print(f"| {path.stem} | | | | | | | refused: {error.diagnostics[0].message} |")
            continue
        if (value := CLOSED.get(path.stem)) is not None:
            theirs = (value, value), (value, value)
            solution = mdpc.solve(model, mode="numeric", tolerance=_PRECISION, relative=False)
        else:
            solution = mdpc.solve(model)
        seconds, (lower, upper) = process_time() - began, map(float, solution.start_bounds)
        if options.sarsop and not model.objective.minimize:  # SARSOP ignores `values: cost`
            theirs = sarsop_bounds(options.sarsop, path)
        gaps, note = "|", ""
        if theirs:
            early, late = (high - low for low, high in theirs)
            gaps = f"{early:.3g} | {late:.3g}"
            if lower > theirs[1][1] + _PRECISION or upper < theirs[1][0] - _PRECISION:
                all_overlap, note = False, "BOUNDS DO NOT OVERLAP"
            shares += [max(upper - lower, 1e-9) / late] if late > _PRECISION else []
        ours = f"{seconds:.2f} | {lower:.6g} | {upper:.6g} | {upper - lower:.3g}"
        print(f"| {path.stem} | {ours} | {gaps} | {note} |", flush=True)
    if shares:
        print(
            f"\nThe gap is {geometric_mean(shares):.2f} of SARSOP's after 100 s, in geometric mean."
        )
    return 0 if all_overlap else 1


if __name__ == "__main__":
    sys.exit(main())
