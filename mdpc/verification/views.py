"""A verdict for people, as JSON and as CSV."""

from mdpc.render.encoding import csv_row, dumps
from mdpc.verification.verdict import Verdict


def render(verdict: Verdict, form: str) -> str:
    if form == "table":
        return f"{verdict}\n"
    if form == "json":
        return dumps(verdict.to_json(), indent=1) + "\n"
    head = verdict.verdict, verdict.max_error, verdict.regret
    rows = [(*head, *found) for found in verdict.diagnoses or [("", verdict.summary)]]
    heading = "verdict", "max_error", "regret", "diagnosis", "message"
    return "".join(map(csv_row, [heading, *rows]))
