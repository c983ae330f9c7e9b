"""The fictitious total variation ball, which defines a different game from the others."""

from drmg.kernels.arrays import Floats
from drmg.model.errors import DrmgError
from drmg.uncertainty.ball import Ball, KernelBall


class FictitiousTV(Ball):
    """One TV ball for each of an agent's own actions, around the row averaged over the others' play (Shi et al.).

    The ball moves next states only, to any state. The reward is the mean under the nominal row. The centre depends
    on the policy, so no row has a worst case of its own: only `drmg.evaluate` and "q-ftrl" take this ball.
    """

    moves_mass_freely = True
    depends_on_values_alone = True
    largest_radius = 1.0

    def refusal(self) -> DrmgError:
        return DrmgError(
            f"{self!r} is centred on a row averaged over the other agents' play, so only drmg.evaluate's values and "
            'gains, and drmg.learn_generative(algorithm="q-ftrl"), take it; TV puts a ball around each joint action'
        )

    def for_kernels(self, radii: Floats) -> KernelBall:
        """Everything that values rows one by one comes through here."""
        raise self.refusal()
