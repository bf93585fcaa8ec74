"""Known mistakes of RL code, and the one registry that every check looks them up in.

A mistake's *effect* says how it changes what one kind of check sees: the values that a learner
converges to, the result of an update rule, or the rows of a log. Each kind of check defines its
own effect type, and asks the registry for the mistakes that have one. The same id may be
registered more than once, with another effect or another way of writing the same bug.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from mdpc.verification.verdict import Diagnosis

Effect = TypeVar("Effect")


@dataclass(frozen=True)
class Mistake(Generic[Effect]):
    """A bug that a check can name. `message` says what the code does and how to fix it."""

    id: str
    message: str
    effect: Effect

    def diagnosis(self, detail: object = "") -> Diagnosis:
        """The finding that names this mistake, with `detail` in place of the message's `{}`."""
        return Diagnosis(self.id, self.message.replace("{}", str(detail)))


_REGISTRY: dict[type, list[Mistake[Any]]] = defaultdict(list)


def register(*mistakes: Mistake[Any]) -> None:
    for mistake in mistakes:
        _REGISTRY[type(mistake.effect)].append(mistake)


def unregister(id: str) -> None:
    for mistakes in _REGISTRY.values():
        mistakes[:] = [mistake for mistake in mistakes if mistake.id != id]


def known_mistakes(kind: type[Effect]) -> list[Mistake[Effect]]:
    """The mistakes whose effect is of this type, in the order of their registration."""
    return list(_REGISTRY[kind])
