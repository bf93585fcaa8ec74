"""The verdict on whether what `observe` shows is Markov."""

from mdpc.model.aliasing import find_aliasing, observation_text
from mdpc.model.model import Model
from mdpc.verification.verdict import Diagnosis, Verdict


def judge_markov(model: Model) -> Verdict:
    if not model.law.observed:
        return Verdict("pass", "the spec has no `observe`, so an agent sees the state itself")
    if (found := find_aliasing(model)) is None:
        return Verdict("pass", "the observation is Markov: states that look alike behave alike")
    first, second = model.states.names([found.first, found.second])
    message = (
        f"An agent cannot tell {first} from {second}, although their futures differ, so no table "
        "by observation need be right for both. Add what separates them to `observe`."
    )
    return Verdict(
        "fail",
        "the observation is not Markov",
        (
            f"{first} and {second} both look like ({observation_text(model, found.first)})",
            found.difference,
        ),
        (Diagnosis("not-markov", message),),
    )
