"""Assertions for test suites. Each raises `AssertionError` with a readable report.

Names are resolved on first use, so importing the package costs nothing.
"""

from typing import TYPE_CHECKING

from mdpc.base.lazy import lazy_names

if TYPE_CHECKING:
    from mdpc.testing.agents import check_agent as check_agent
    from mdpc.testing.claims import assert_claim as assert_claim
    from mdpc.testing.environments import assert_markov as assert_markov
    from mdpc.testing.environments import assert_transitions as assert_transitions
    from mdpc.testing.environments import check_env as check_env
    from mdpc.testing.failures import VerdictError as VerdictError
    from mdpc.testing.losses import check_categorical_target as check_categorical_target
    from mdpc.testing.losses import check_policy_loss as check_policy_loss
    from mdpc.testing.losses import check_sequence_loss as check_sequence_loss
    from mdpc.testing.losses import check_squashed_log_prob as check_squashed_log_prob
    from mdpc.testing.losses import check_target_action as check_target_action
    from mdpc.testing.mistakes import register_mistake as register_mistake
    from mdpc.testing.updates import check_collector as check_collector
    from mdpc.testing.updates import check_gae as check_gae
    from mdpc.testing.updates import check_lambda_returns as check_lambda_returns
    from mdpc.testing.updates import check_n_step as check_n_step
    from mdpc.testing.updates import check_returns as check_returns
    from mdpc.testing.updates import check_td_target as check_td_target
    from mdpc.testing.updates import check_vtrace as check_vtrace
    from mdpc.testing.values import assert_optimal as assert_optimal
    from mdpc.testing.values import assert_q as assert_q
    from mdpc.testing.values import assert_v as assert_v

__getattr__, __dir__ = lazy_names(__name__)
