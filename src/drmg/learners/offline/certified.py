"""The default offline learner."""

from drmg.learners.offline.logged import Logged
from drmg.learners.offline.pessimism import likely_errors, safest
from drmg.model.policy import Policy


def certified_offline(logged: Logged) -> Policy:
    """The safest of some pessimistic equilibria.

    They are compared within errors of the likely size. The certificate's own sets are many times wider, and would
    favour the best-known play over the best until the log was vast.
    """
    return safest(logged.knowledge, likely_errors(logged.knowledge, margin=1.0))
