"""An algorithm that reads a whole log at once."""

from abc import abstractmethod

from drmg.certificate.logged import Logged
from drmg.model.policy import TabularPolicy
from drmg.training.algorithm import Algorithm, Result


class CountingOffline(Algorithm):
    """It solves some game over the log's counts, and says nothing of the states in which nobody acted."""

    access = "offline"

    @abstractmethod
    def solve(self, logged: Logged) -> TabularPolicy:
        """A policy in the layout of `logged.empirical`."""

    def learn(self, source: Logged, most: int) -> None:
        self._policy = source.empirical.to_hand_over(self.solve(source))

    def result(self) -> Result:
        return Result(self._policy)
