"""The fictitious total variation ball, which defines a different game from the others."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from drmg.model.errors import Argument, DrmgError
from drmg.model.layout import Layout
from drmg.uncertainty.ball import Ball, KernelBall, WorstCase


class FictitiousTV(Ball):
    """One TV ball for each of an agent's own actions, around the row averaged over the others' play (Shi et al.).

    The ball moves next states only, to any state. The reward is the mean under the nominal row. The centre depends
    on the policy, so no row has a worst case of its own: only `drmg.evaluate` and "q-ftrl" take this ball.
    """

    moves_mass_freely = True
    depends_on_values_alone = True
    largest_radius = 1.0

    def __init_subclass__(cls) -> None:
        if {"worst_distribution", "worst_distributions", "worst_values"} & vars(cls).keys():
            raise DrmgError("FictitiousTV values no single row, so a subclass cannot replace that; subclass Ball")

    def refusal(self) -> DrmgError:
        return DrmgError(
            f"{self!r} is centred on a row averaged over the other agents' play, so only ",
            Argument("command", "evaluate", "drmg.evaluate"),
            "'s values and gains, and ",
            Argument("command", "learn --algorithm q-ftrl", 'drmg.learn_generative(algorithm="q-ftrl")'),
            ", take it; TV puts a ball around each joint action",
        )

    def worst_case(self, probabilities: ArrayLike, values: ArrayLike, agent: int | str = 0) -> WorstCase:
        raise self.refusal()

    def for_kernels(self, agents: Sequence[str], layout: Layout | None = None) -> KernelBall:
        """Everything that values rows one by one comes through here."""
        raise self.refusal()
