"""The outcomes of claims, for people, as JSON and as CSV."""

from collections import Counter
from collections.abc import Sequence

from mdpc.claims.deciding import Outcome
from mdpc.render.columns import counted
from mdpc.render.encoding import csv_row, dumps


def as_text(name: str, description: str, outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    tally = [f"{counts['holds']} of {counted(len(outcomes), 'claim')} proved"]
    tally += [f"{counts['fails']} false"] * bool(counts["fails"])
    tally += [f"{counts['inconclusive']} inconclusive"] * bool(counts["inconclusive"])
    summary = ", ".join(tally) if outcomes else f"compiles to {description}; it has no claims"
    return "".join(f"{x}\n" for x in outcomes if not x.holds) + f"{name}: {summary}\n"


def overall(outcomes: Sequence[Outcome]) -> str:
    verdicts = {outcome.verdict for outcome in outcomes}
    return (
        "fail" if "fails" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
    )


def as_json(outcomes: Sequence[Outcome], errors: Sequence[str]) -> str:
    claims = [
        {
            "file": outcome.span.source.name,
            "line": outcome.span.line,
            "claim": outcome.span.text,
            "verdict": outcome.verdict,
            "sides": [{"text": text, "value": value} for text, value in outcome.sides],
            "where": outcome.where,
            "reason": outcome.reason,
        }
        for outcome in outcomes
    ]
    verdict = "error" if errors else overall(outcomes)
    return dumps({"verdict": verdict, "claims": claims, "errors": errors}, indent=1) + "\n"


def as_csv(outcomes: Sequence[Outcome]) -> str:
    rows = [
        (x.span.source.name, x.span.line, x.span.text, x.verdict, "; ".join(x.details))
        for x in outcomes
    ]
    heading = ("file", "line", "claim", "verdict", "details")
    return "".join(map(csv_row, [heading, *rows]))
