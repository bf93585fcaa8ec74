"""`python -m benchmarks [SUITE …]` prints a Markdown table of ratios per suite."""

import argparse
import sys
from importlib import import_module
from statistics import geometric_mean

SUITES = (
    "startup",
    "arrays",
    "specs",
    "planning",
    "planning_small",
    "ladder",
    "entropy",
    "constraints",
    "symbolic",
    "prism",
    "prism_cold",
    "prism_exact",
    "prism_small",
    "prism_files",
    "simulation",
    "control",
    "sweeps",
    "policies",
    "verify",
    "transitions",
    "editor",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"there is no suite called {unknown.pop()}")
    all_agree = True
    for suite in suites:
        print(f"\n### {suite}\n\n| Job | mdpc | Peer | Its time | Ratio | Note |")
        print("|---|--:|---|--:|--:|---|")
        ratios = []
        for row in import_module(f"benchmarks.{suite}").rows():
            note = row.note if row.agrees else f"ANSWERS DIFFER {row.note}"
            times = f"{row.seconds:.3g} s | {row.peer} | {row.peer_seconds:.3g} s"
            print(f"| {row.job} | {times} | {row.ratio:,.2f}× | {note} |", flush=True)
            ratios.append(row.ratio)
            all_agree &= row.agrees
        if ratios:
            print(f"\nGeometric mean {geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×")
    return 0 if all_agree else 1


sys.exit(main())
