"""P²M²PO (Blanchet, Lu, Zhang, Zhong): doubly pessimistic, model-based policy optimisation from a log.

From the paper: choose the policy that minimises (the most optimistic robust best response) − (the most pessimistic
robust value) over a confidence region of models, for the worst-off agent.

Reconstructed, since only the abstract was at hand: the region. It has one KL set for each row.

Changed: the paper gives no way to compute its minimum. This is a relaxation, which lets each step and agent take
its own model from the region, and searches a few candidate equilibria instead of all policies.
"""

import math

from drmg.certificate.logged import Logged
from drmg.model.errors import one_of
from drmg.model.policy import TabularPolicy
from drmg.training.algorithm import Task
from drmg.training.offline_algorithm import CountingOffline
from drmg.training.pessimism import likely_errors, safest, sets_of_size


class P2m2po(CountingOffline):
    """For a row with N visits and B outcomes, the region's radius is B / 2(N − B), about the estimate's own error.

    constants="theory" makes it S log(S A H n / δ) / (N − B) for n episodes, and always allows unseen outcomes.
    """

    def __init__(self, task: Task, *, constants: str = "practical") -> None:
        super().__init__(task)
        self._theory = one_of("constants", constants, ("practical", "theory")) == "theory"

    def solve(self, logged: Logged) -> TabularPolicy:
        empirical = logged.empirical
        layout = logged.empirical.layout
        if not self._theory:
            return safest(empirical, likely_errors(empirical, margin=0.0))
        states = len(layout.states)
        failure = 1 - empirical.facts.confidence
        events = states * int(layout.choices.max()) * layout.horizon * logged.log.episodes
        return safest(empirical, sets_of_size(empirical, states * math.log(events / failure)))
