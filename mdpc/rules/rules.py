"""`solution.rules`: finds a short policy, and proves what it is worth by compiling it.

Any best action will do in each state, so ties leave room for a short list. If none is found, the
cost of a wrong action is its advantage times the state's occupancy. Under the list's own occupancy
that sum is exactly the loss (Kakade and Langford, 2002), so the fit is repeated with it.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction
from itertools import count

import numpy as np

from mdpc.base.diagnostics import LimitError, SpecError
from mdpc.io.loading import build
from mdpc.lang.mdp.spec import Spec
from mdpc.model.dynamics import Policy
from mdpc.model.graph import offsets
from mdpc.model.model import Model
from mdpc.model.numbers import objects
from mdpc.native.kernels import Array
from mdpc.render.blocks import Lines, Section
from mdpc.render.document import USUAL, Detail, Document, Result
from mdpc.render.encoding import Raw, Row, dumps
from mdpc.rules.decision_list import MOST_RULES, ListFitter, Rule
from mdpc.rules.vocabulary import UNIFORM, Vocabulary
from mdpc.solvers.graph.structure import Structure
from mdpc.solvers.solution import Solution
from mdpc.solvers.solve import solve_model
from mdpc.solvers.vectors import Bounds, Exact, Vector
from mdpc.solvers.views.numbers import for_json, for_people

# A list is fitted to so many states, and then to some more in which it went wrong.
_SAMPLE, _COUNTEREXAMPLES, _MOST_FITS = 3_000, 200, 12
_DEFAULTS, _REWEIGHTINGS, _TIE_ROUNDS = 3, 3, 3
# The weight of a state that is never visited, as a share of the mean weight.
_UNVISITED = 1e-6
# Under average reward, how much more a loss of gain counts than one of bias.
_GAIN_OVER_BIAS = 1e3
# A policy that reads `step` makes the compiler keep the step in the state.
_READS_STEP = "step >= 0"


class Rules(str, Result):
    """The text of a `policy rules { … }` block, with what is proved about it.

    Attributes:
        is_optimal: Whether it attains the optimal value in every state. In numeric mode that means
            that the proved bounds of the two overlap.
        losses: What it falls short by from the start, and in the state where that is most.

    Example:
        >>> print(mdpc.solve("specs/forest.mdp").rules)
        policy rules {
          otherwise: wait
        }
    """

    is_optimal: bool
    losses: Vector

    @property
    def loss(self) -> Fraction | float:
        """How much worse its start value is than the optimum."""
        return self.losses.item(0)

    def verdict(self, digits: int) -> str:
        losses = self.losses
        if self.is_optimal and isinstance(losses, Bounds):
            gap = losses.upper.max() * 1.05
            return f"these rules are proved to be within {gap:.2g} of optimal in every state"
        if self.is_optimal:
            return "these rules are proved optimal in every state"
        at_start, most = for_people(losses, digits)
        return (
            f"no optimal rules of up to {MOST_RULES} lines were found; "
            f"these lose {at_start} from the start, and at most {most} from any state"
        )

    def as_json(self) -> Raw:
        at_start, most = for_json(self.losses)
        head = f'"text": {dumps(str(self))}, "optimal": {dumps(self.is_optimal)}'
        return Raw(f'{{{head}, "loss": {at_start}, "largest_loss": {most}}}')

    def document(self, detail: Detail = USUAL) -> Document:
        return _RulesDocument(self, detail.digits)


class _RulesDocument(Document):
    def __init__(self, rules: Rules, digits: int) -> None:
        self._rules, self._digits = rules, digits

    def sections(self) -> Iterator[Section]:
        yield Section(
            [Lines([*self._rules.splitlines(), f"# {self._rules.verdict(self._digits)}"])]
        )

    def data(self) -> Mapping[str, object]:
        return {"rules": self._rules.as_json()}

    def rows(self) -> Iterator[Row]:
        yield ["rules", "rules_optimal", "rules_loss"]
        yield [str(self._rules), self._rules.is_optimal, float(self._rules.loss)]


def find_rules(solution: Solution) -> Rules:
    model, spec = solution.model, solution.model.origin
    model.objective.refuse_entropy("`--rules`")
    model.refuse_requirements("`--rules`")
    if solution.mode == "symbolic":
        raise SpecError("there are no closed forms for the rules; leave out --symbolic")
    if solution.evaluated is not None:
        raise SpecError("`--rules` describes the optimum, so it does not go with a given policy")
    if not isinstance(spec, Spec):
        raise SpecError("`--rules` needs a .mdp spec; `mdpc convert` writes this model as one")
    names = (f"rules{n or ''}" for n in count())
    name = next(x for x in names if x not in model.policies)
    reads_step = ""
    if model.objective.horizon is not None:
        reads_step = f"policy {name}_by_step {{ {_READS_STEP}: uniform }}\n"
        solution = _solved_like(solution, _compiled(spec, reads_step))
    lines = list(map(str, _Search(solution).best_rules()))
    if reads_step:
        try:
            _compiled(spec, _block(name, lines)).named_policy(name)
        except SpecError:
            # An action is unavailable in a state that is reached only after the last decision.
            lines[0] = f"{_READS_STEP} and {lines[0]}".replace(" and otherwise", "")
    compiled = _compiled(spec, reads_step + _block(name, lines))
    attained = _solved_like(solution, compiled, compiled.named_policy(name))
    assert np.array_equal(compiled.states.words, solution.model.states.words)
    gaps, at_start = _gaps(solution, attained), _gaps(solution, attained, "start")
    rules = Rules(_block("rules", lines))
    rules.is_optimal = not _is_positive(gaps).any()
    if isinstance(gaps, Exact):
        rules.losses = Exact(objects([at_start.number(0), gaps.numbers.max()]))
    else:
        assert isinstance(at_start, Bounds)
        parts = zip(*((x.floats, x.lower, x.upper) for x in (at_start, gaps)), strict=True)
        rules.losses = Bounds(*(np.append(x, y.max()) for x, y in parts)).of_sign(1)
    return rules


def _block(name: str, lines: list[str]) -> str:
    return "\n".join([f"policy {name} {{", *(f"  {line}" for line in lines), "}"])


def _compiled(spec: Spec, addition: str) -> Model:
    source = spec.source._replace(text=f"{spec.source.text}\n{addition}\n")
    return build(Spec.compile(source, spec.settings, spec.data))


def _solved_like(solution: Solution, model: Model, policy: Policy | None = None) -> Solution:
    tolerance, relative = solution.accuracy[:2]
    return solve_model(model, policy, mode=solution.mode, tolerance=tolerance, relative=relative)


def _gaps(optimum: Solution, attained: Solution, part: str = "values") -> Vector:
    best: Vector = getattr(optimum, part)
    return best.minus(getattr(attained, part))


def _is_positive(gaps: Vector) -> Array:
    return np.asarray(gaps.numbers != 0 if isinstance(gaps, Exact) else gaps.lower > 0, bool)


class _Search:
    """Proposes lists, and evaluates them on the arrays of the model."""

    def __init__(self, optimum: Solution) -> None:
        self._optimum, self._model, self._graph = optimum, optimum.model, optimum.model.graph
        self._words = Vocabulary(optimum.model)
        self._acting = np.flatnonzero(~self._graph.is_terminal())
        self._generator = np.random.default_rng(0)

    def best_rules(self) -> list[Rule]:
        if np.diff(self._graph.first_choice).max() <= 1:
            return [Rule((), UNIFORM)]
        return self._optimal() or self._nearly_optimal()

    def _optimal(self) -> list[Rule] | None:
        """Without a discount a tie may be a loop that never collects the value. Where the list
        falls short, it is then held to the solver's own choice: at first only in such loops."""
        is_allowed, structure = self._optimum.is_best.copy(), Structure(self._graph)
        is_chosen = structure.marking(self._optimum.choices)
        for attempt in range(_TIE_ROUNDS + 2):
            rules = self._fit(1.0 * ~is_allowed, is_allowed, None)
            if rules is None or (attained := self._evaluated(rules)) is None:
                return None
            if not (is_short := _is_positive(_gaps(self._optimum, attained))).any():
                return rules
            if attempt < _TIE_ROUNDS:
                is_short &= Structure(
                    self._model.dynamics.under(attained.evaluated).graph
                ).trapped()
            is_allowed &= is_chosen | ~structure.choices_of(is_short)
        return None

    def _nearly_optimal(self) -> list[Rule]:
        optimum, found = self._optimum, [(np.inf, [Rule((), UNIFORM)])]
        regrets = -optimum.action_values.minus(optimum.values.take(self._graph.owners())).floats
        if optimum.relative is not None:
            bias, of_choices = optimum.relative
            regrets = (
                _GAIN_OVER_BIAS * regrets - of_choices.floats + bias.floats[self._graph.owners()]
            )
        regrets = _finite(np.maximum(regrets, 0)) * ~optimum.is_best
        # A tie that the solver did not take costs a little, since it may be a loop.
        is_chosen = Structure(self._graph).marking(optimum.choices)
        regrets += ~is_chosen * (
            _UNVISITED * (regrets.max() or 1) * self._model.objective.may_diverge
        )
        weights, attained = np.zeros(self._model.state_count), optimum
        for _ in range(_REWEIGHTINGS):
            with suppress(LimitError):
                visits = _finite(attained.occupancy.vector.floats)
                weights = weights / 2 + visits / (visits.sum() or 1)
            weights += _UNVISITED / len(weights)
            costs = regrets * weights[self._graph.owners()]
            rules = self._fit(costs, optimum.is_best, weights)
            if rules is None or (evaluated := self._evaluated(rules)) is None:
                break
            attained = evaluated
            found.append((-attained.start.floats[0], rules))
        return min(found[1:] or found, key=lambda pair: (pair[0], len(pair[1])))[1]

    def _fit(self, costs: Array, is_good: Array, weights: Array | None) -> list[Rule] | None:
        """A list whose actions are all available, from a cost per choice. With no `weights` for the
        states, it must cost nothing. None if none is found."""
        words, acting, is_strict = self._words, self._acting, weights is None
        weights = np.ones(self._model.state_count) if weights is None else weights
        heaviest = acting[np.argsort(-weights[acting], kind="stable")[: _SAMPLE // 2]]
        sample = np.union1d(heaviest, self._some(acting, _SAMPLE // 2))
        for _ in range(_MOST_FITS):
            choices = words.picks(UNIFORM, sample)[1]
            good = choices[is_good[choices]]
            templates = words.templates(good, weights[self._graph.owners()[good]])
            templates += [UNIFORM] * (not is_strict)
            table = {x: words.costs(x, sample, costs) for x in templates}
            unavailable = 1.0 if is_strict else 2 * float(costs[choices].sum()) or 1.0
            table = {x: np.nan_to_num(own, nan=unavailable) for x, own in table.items()}
            defaults = sorted(table, key=lambda x: table[x].sum())[: _DEFAULTS if is_strict else 1]
            columns = [column[sample] for column in words.columns]
            rules = ListFitter(words.features, words.variables, columns, table).fit(defaults)
            is_taken = self._taken(rules) & (is_good if is_strict else True)
            wrong = acting[~Structure(self._graph).owning(is_taken)[acting]]
            if not len(wrong):
                return rules
            if np.isin(wrong, sample).any():
                break
            sample = np.union1d(sample, self._some(wrong, _COUNTEREXAMPLES))
        return None

    def _some(self, states: Array, most: int) -> Array:
        return states if len(states) <= most else self._generator.choice(states, most, False)

    def _taken(self, rules: list[Rule]) -> Array:
        """The mask of the choices that a list gives."""
        is_taken, left = np.zeros(self._graph.choice_count, bool), self._acting
        for condition, template in rules:
            columns, matches = [x[left] for x in self._words.columns], np.ones(len(left), bool)
            for test in condition:
                matches &= test.holds(test.feature.values(columns))
            _, choices, is_picked = self._words.picks(template, left[matches])
            is_taken[choices[is_picked]], left = True, left[~matches]
        return is_taken

    def _evaluated(self, rules: list[Rule]) -> Solution | None:
        """None if the list has no value, as when it is ∞ − ∞."""
        is_taken = self._taken(rules)
        kept = self._graph.select(
            offsets(is_taken)[self._graph.first_choice], np.flatnonzero(is_taken)
        )
        policy = Policy.uniform(kept[0])._replace(choices=np.flatnonzero(is_taken))
        with suppress(SpecError):
            return _solved_like(self._optimum, self._model, policy)
        return None


def _finite(amounts: Array) -> Array:
    """With infinity replaced by more than all the rest."""
    is_finite = np.isfinite(amounts)
    return np.where(is_finite, amounts, 2 * amounts[is_finite].max(initial=0) + 1)
