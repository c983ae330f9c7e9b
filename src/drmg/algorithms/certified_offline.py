"""The default offline learner."""

from drmg.certificate.logged import Logged
from drmg.model.policy import TabularPolicy
from drmg.training.offline_algorithm import CountingOffline
from drmg.training.pessimism import less_luck


class CertifiedOffline(CountingOffline):
    """An equilibrium of the estimated game, in which a row with N visits may hide a disaster of chance 1 / N.

    Choosing by confidence sets would favour the best-known play over the best until the log was vast.
    """

    def solve(self, logged: Logged) -> TabularPolicy:
        return less_luck(logged.empirical, errors=0.0)
