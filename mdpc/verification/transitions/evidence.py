"""The lines of a report that show impossible transitions and unlikely frequencies."""

import numpy as np

from mdpc.base.diagnostics import listing
from mdpc.model.model import Model
from mdpc.native.kernels import Array
from mdpc.verification.transitions.log import UNKNOWN, Log
from mdpc.verification.transitions.matching import Categories, Fault, Matcher
from mdpc.verification.transitions.sequential_tests import Finding

_SHOWN_ROWS, _SHOWN_ALTERNATIVES, _SHOWN_OUTCOMES, _SHOWN_FINDINGS = 3, 4, 6, 3
_LONGEST_WRITTEN = 60


def name_of(model: Model, successor: int) -> str:
    states, left = model.states, successor - model.state_count
    if left < 0:
        return states.name(successor)
    return states.layout.name(states.layout.unpack(model.law.left[left : left + 1])[0])


def impossible_rows(matcher: Matcher, log: Log, fault: Array) -> list[str]:
    """The first row with each fault, then the first of other pairs."""
    rows, wrong = log.rows, np.flatnonzero(fault)
    early = wrong[:10_000]
    pairs = np.unique(np.stack([rows.state[early], rows.action[early]]), axis=1, return_index=True)
    firsts = wrong[np.unique(fault[wrong], return_index=True)[1]]
    shown = list(dict.fromkeys([*np.sort(firsts).tolist(), *np.sort(early[pairs[1]]).tolist()]))
    lines = []
    for row in sorted(shown[:_SHOWN_ROWS]):
        lines += [f"{log.where(row)}: {_row(matcher, log, row)}"]
        lines += [f"  {line}" for line in _why_impossible(matcher, log, row, Fault(fault[row]))]
    return lines


def _row(matcher: Matcher, log: Log, row: int) -> str:
    def state(column: str) -> str:
        successor = int(getattr(rows, column)[row])
        if successor == UNKNOWN:
            written = ascii(log.written(column, row)[:_LONGEST_WRITTEN])[1:-1]
            return written or "(blank)"
        return name_of(matcher.model, successor)

    rows = log.rows
    flags = [flag for flag in ("terminated", "truncated") if getattr(rows, flag)[row]]
    after = [f"reward {rows.reward[row]:.8g}", *(["done"] if flags and log.has_one_flag else flags)]
    action = matcher.model.actions[rows.action[row]]
    return f"{state('state')}, {action} → {', '.join([state('next_state'), *after])}"


def _why_impossible(matcher: Matcher, log: Log, row: int, fault: Fault) -> list[str]:
    model, rows = matcher.model, log.rows.take(np.array([row]))
    if fault == Fault.STATE:
        return ["the spec never reaches that state"]
    if fault == Fault.OVER and matcher.is_terminal[rows.state[0]]:
        return ["the episode is over in that state"]
    if fault == Fault.OVER:
        return [
            f"the spec's horizon is {model.objective.horizon}, so there is no step {rows.step[0]}"
        ]
    if fault == Fault.ACTION:
        return [f"that state offers only {listing(model.available(int(rows.state[0])))}"]
    categories = matcher.categories_of(int(matcher.pairs(rows)[0]))
    is_elsewhere = categories.successor != rows.next_state[0]
    gaps = np.where(is_elsewhere, 0, np.abs(categories.reward - np.nan_to_num(rows.reward[0])))
    order = np.lexsort((-categories.probability, gaps, is_elsewhere))
    lines = [
        f"{categories.probability[at]:.4g}: {_outcome(model, categories, at)}"
        for at in order[:_SHOWN_ALTERNATIVES]
    ]
    rest = [f"and {len(order) - len(lines):,} more"] if len(order) > len(lines) else []
    return [f"{'the spec has' * (n == 0):13}{line}" for n, line in enumerate([*lines, *rest])]


def _outcome(model: Model, categories: Categories, at: int) -> str:
    parts = [f"reward {'about ' * int(categories.is_noisy[at])}{categories.reward[at]:.8g}"]
    if categories.detail.has_final_states or not categories.terminates[at]:
        parts.insert(0, name_of(model, int(categories.successor[at])))
    return ", ".join([*parts, *["terminated"] * int(categories.terminates[at])])


def unlikely_steps(matcher: Matcher, log: Log, findings: list[Finding]) -> list[str]:
    """The worst pair's outcomes side by side, and the worst means over many pairs."""
    model = matcher.model
    single = next((x for x in findings if not x.subject), None)
    lines = []
    if single is not None and single.pair is not None:
        rows = log.rows.take(np.flatnonzero(matcher.pairs(log.rows) == single.pair))
        categories = matcher.categories_of(single.pair)
        groups = categories.groups(np.zeros_like(rows.state), rows.next_state, rows.terminated)
        category, _ = categories.nearest(groups, rows.reward)
        outcomes = [_outcome(model, categories, at) for at in _most_deviant(categories, category)]
        lines += [
            f"{_scope(model, single)}, {len(category):,} times:",
            *_table(categories, category, outcomes),
        ]
    means = {(x.subject, x.is_noise): x for x in reversed(findings) if x.subject}
    worst = sorted(means.values(), key=lambda x: -x.log_e_value)
    for x in worst[: 1 if lines else _SHOWN_FINDINGS]:
        measure = f"the mean {x.subject}"
        if x.is_noise:
            measure = "the mean reward" if x.subject == "mean" else "the noise's mean square"
        line = f"{measure} is {x.seen:.4g} where the spec expects {x.expected:.4g}"
        if x.is_noise and x.subject in ("skew", "shape"):
            line = f"the noise has the wrong {x.subject}; {line}"
        lines.append(f"{_scope(model, x)}, over {x.steps:,} steps of chance: {line}")
    return lines


def unlikely_starts(model: Model, categories: Categories, category: Array) -> list[str]:
    names = [
        name_of(model, int(categories.successor[at])) for at in _most_deviant(categories, category)
    ]
    return [f"{len(category):,} episodes began like this:", *_table(categories, category, names)]


def _most_deviant(categories: Categories, category: Array) -> list[int]:
    expected = categories.probability * len(category)
    gaps = np.abs(np.sqrt(np.bincount(category, minlength=len(expected))) - np.sqrt(expected))
    return sorted(np.argsort(-gaps)[:_SHOWN_OUTCOMES].tolist())


def _table(categories: Categories, category: Array, outcomes: list[str]) -> list[str]:
    lines = [f"{'spec':>10}{'seen':>10}"]
    for at, outcome in zip(_most_deviant(categories, category), outcomes, strict=True):
        lines.append(
            f"{categories.probability[at]:>10.4g}{np.mean(category == at):>10.4g}  {outcome}"
        )
    return lines


def _scope(model: Model, finding: Finding) -> str:
    if finding.pair is not None:
        choice, is_last = divmod(finding.pair, 2)
        state = model.states.name(model.graph.owner(choice))
        return f"{state}, {model.action(choice)}{' at the last step' * is_last}"
    return "all actions" if finding.action is None else f"{model.actions[finding.action]}"
