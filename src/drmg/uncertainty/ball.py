"""What every ball shares, and the base class of a user's own."""

import copy
import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import Floats, Ints, floats
from drmg.model.errors import DrmgError, real_number

PLAIN_PYTHON, TV_ANYWHERE, TV_ON_SUPPORT, KULLBACK_LEIBLER, CHI_SQUARE, CONTAMINATION = range(6)

# Kernels hold a ball written in Python by its id.
IN_USE: "WeakValueDictionary[int, Ball]" = WeakValueDictionary()


class Row(NamedTuple):
    """One row's outcomes, as a ball written in Python sees them."""

    probabilities: Floats
    values: Floats  # reward plus the value of the next state
    next_states: Ints  # positions in `game.states`; -1 for the outcome that free mass lands on


class WorstCase(NamedTuple):
    value: float
    distribution: Floats


class KernelBall(NamedTuple):
    kind: int
    handle: int
    free: bool
    radii: Floats  # (players,)


class Ball:
    """A set of distributions around each row, with one radius for all agents or one an agent.

    To add a ball, subclass this and write `worst_distribution`. At radius 0 it must be the row itself.
    """

    # If true, each row gains a last outcome of probability 0: its lowest reward and the agent's worst state.
    moves_mass_freely: bool = False
    # Certificates need the worst value to depend only on the distribution of the values, so that splitting an
    # outcome in two changes nothing. That holds for f-divergences and fails for Wasserstein and L2 balls.
    depends_on_values_alone: bool = False
    kind: int = PLAIN_PYTHON
    largest_radius: ClassVar[float] = math.inf

    def __init__(self, radius: float | Sequence[float]) -> None:
        self.radius = self._checked(radius)

    def worst_distribution(self, row: Row, radius: float) -> ArrayLike:
        """The distribution within `radius` of `row.probabilities` that gives `row.values` the lowest mean."""
        raise DrmgError(f"{type(self).__name__} needs the method worst_distribution(self, row, radius)")

    def worst_case(self, probabilities: ArrayLike, values: ArrayLike, agent: int = 0) -> WorstCase:
        """The lowest mean of `values` over the ball around `probabilities`, and a distribution that attains it."""
        from drmg.uncertainty.worst_case import of_one_row

        if isinstance(self.radius, tuple) and not 0 <= agent < len(self.radius):
            raise DrmgError(f"{self!r} has no radius for agent {agent}")
        return of_one_row(
            self, self.radius[agent] if isinstance(self.radius, tuple) else self.radius, probabilities, values
        )

    def with_radius(self, radius: float | Sequence[float]) -> Self:
        other = copy.copy(self)
        other.radius = self._checked(radius)
        return other

    def radii(self, agents: int) -> Floats:
        if isinstance(self.radius, tuple) and len(self.radius) != agents:
            raise DrmgError(f"{self!r} has {len(self.radius)} radii, but the game has {agents} agents")
        return np.full(agents, self.radius, dtype=np.float64)

    def for_kernels(self, radii: Floats) -> KernelBall:
        if self.kind == PLAIN_PYTHON:
            IN_USE[id(self)] = self
        return KernelBall(self.kind, id(self), bool(self.moves_mass_freely), floats(radii))

    def _checked(self, radius: object) -> float | tuple[float, ...]:
        name = f"a {type(self).__name__} radius"
        radius = radius.tolist() if isinstance(radius, np.ndarray) else radius
        if isinstance(radius, list | tuple) and radius:
            return tuple(real_number(name, each, 0.0, self.largest_radius) for each in radius)
        return real_number(name, radius, 0.0, self.largest_radius)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.radius) if isinstance(self.radius, tuple) else self.radius})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash((type(self), self.radius))


def checked_ball(ball: object) -> Ball:
    if not isinstance(ball, Ball):
        raise DrmgError(f"ball must be a ball such as drmg.TV(0.1) or drmg.KL(0.1), not {ball!r}")
    return ball
