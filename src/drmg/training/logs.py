"""A log as a source of data. It certifies whatever policy an algorithm gives."""

from collections.abc import Callable

import numpy as np

from drmg.certificate.logged import Logged
from drmg.certificate.statement import Certificate, certificate_for
from drmg.model.policy import Policy, TabularPolicy
from drmg.training.algorithm import Algorithm, Result, Task
from drmg.training.history import Line, proved_figures
from drmg.training.sources import Source


class LogSource(Source):
    kind = "log"

    def __init__(self, logged: Logged, certify: Callable[[Policy], Certificate]) -> None:
        """`certify` serves a policy with states and actions of its own."""
        super().__init__(logged.empirical.problem, np.random.default_rng(0), None)
        self._logged = logged
        self._certify = certify
        self._certificate: Certificate | None = None

    def handle(self) -> Logged:
        return self._logged

    def offer(self, algorithm: Algorithm, handle: Logged, most: int) -> None:
        """The whole log goes at once."""
        super().offer(algorithm, handle, most)
        self.episodes = self._logged.log.episodes
        self.samples = len(self._logged.log.step)
        algorithm.finished = True

    def judge(self, result: Result, task: Task) -> Line:
        empirical = self._logged.empirical
        policy = result.policy
        if isinstance(policy, TabularPolicy) and policy.layout is empirical.layout and self._covers(policy):
            self._certificate = certificate_for(empirical, empirical.filled_in(policy))
        else:
            self._certificate = self._certify(policy)
        return proved_figures(task.problem.agents, self._certificate.gap, self._certificate.values)

    def certificate_of(self, algorithm: Algorithm, result: Result) -> Certificate | None:
        return self._certificate

    def _covers(self, policy: TabularPolicy) -> bool:
        """Whether it says what to do wherever the log has data."""
        tried = self._logged.empirical.tried.reshape(-1, policy.layout.layers).T
        return not (tried & (policy.support.size == 0)).any()
