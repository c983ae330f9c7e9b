"""What every ball shares, and the base class of a user's own."""

from __future__ import annotations

import copy
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from drmg.kernels.arrays import WIDTH, Floats, floats
from drmg.model.errors import DrmgError
from drmg.model.layout import Layout
from drmg.model.moved_mass import MovedRewards
from drmg.model.rows import Rows
from drmg.uncertainty.radii import GivenRadius, RowRadii, checked_radius, for_agents
from drmg.uncertainty.rows import Row, RowBatch, without_impossible

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame

PLAIN_PYTHON, TV_ANYWHERE, TV_ON_SUPPORT, KULLBACK_LEIBLER, CHI_SQUARE, CONTAMINATION = range(6)
_OWN_METHODS = ("worst_distribution", "worst_distributions", "worst_values")
_NO_ROW_RADII = np.zeros((0, 0, 0))


class WorstCase(NamedTuple):
    """For a batch of rows, each has one more axis."""

    value: Any
    distribution: Floats


class KernelBall(NamedTuple):
    kind: int
    handle: int  # for a ball written in Python, its key in IN_USE
    free: bool
    radii: Floats  # (players,): the largest, where rows have their own
    row_radii: Floats  # (1 or horizon, players, rows), or empty
    whole_rows: bool = False  # it is a WholeRowBall, which is reached as a ball written in Python is


class Ball:
    """An uncertainty set around each row of a game: the distributions within some radius of the row's own.

    radius: a number; one an agent, in a list or by name; or a function of (step, state, joint_action) that gives
        either. The function is asked once about each row, so it must always give the same answer.

    To add a ball, subclass this and write one of `worst_distribution`, `worst_distributions` and `worst_values`.

    >>> import numpy as np
    >>> class Lowest(Ball):
    ...     def worst_distribution(self, row, radius):
    ...         lowest = np.arange(len(row.values)) == row.values.argmin()
    ...         return (1 - radius) * row.probabilities + radius * lowest
    >>> Lowest(0.5).worst_case([0.5, 0.5], [0, 8]).value
    2.0
    """

    # If true, each row gains a last outcome of probability 0: the worst that moving mass to any state can earn.
    moves_mass_freely: bool = False
    # If true, each row lists every next state, at probability 0 too. By default it does if the ball reads
    # `next_states` and sets neither of the attributes beside this one, as a Wasserstein ball would.
    sees_every_state: bool | None = None
    # Certificates need the worst value to depend only on the distribution of the values, so that splitting an
    # outcome in two changes nothing. That holds for f-divergences and fails for Wasserstein and L2 balls.
    depends_on_values_alone: bool = False
    # Whether it carries mass from state to state, so that a row's own next states pay what is listed for them.
    carries_mass: ClassVar[bool] = False
    kind: int = PLAIN_PYTHON
    largest_radius: ClassVar[float] = math.inf
    # A compiled ball's worst case for the rows of a table: see `load_table`.
    table_kernel: ClassVar[Callable[..., None]]
    _replaces_kernel: ClassVar[bool] = False

    def __init__(self, radius: GivenRadius) -> None:
        self.radius = checked_radius(f"a {type(self).__name__} radius", radius, self.largest_radius)

    def __init_subclass__(cls) -> None:
        own = [name for name in _OWN_METHODS if getattr(cls, name) is not getattr(Ball, name)]
        if hasattr(cls, "table_kernel") and own and not cls._replaces_kernel:
            cls._replaces_kernel = True
            # What holds for a built-in ball need not hold for the code that replaces it.
            cls.depends_on_values_alone = vars(cls).get("depends_on_values_alone", False)

    def worst_distribution(self, row: Row, radius: float) -> ArrayLike:
        """The distribution within `radius` of `row.probabilities` that gives `row.values` the lowest mean."""
        if not hasattr(self, "table_kernel"):
            wanted = "a worst-case model" if self._overrides("worst_values") else "it to be used"
            raise DrmgError(
                f"{type(self).__name__} needs the method worst_distribution(self, row, radius), for {wanted}"
            )
        return floats(self._compiled_worst_case(row.probabilities[None], row.values[None], radius).distribution[0])

    def worst_distributions(self, rows: RowBatch, radii: Floats) -> ArrayLike:
        """The same for a batch, as an array shaped like `rows.values`. `radii` has one entry a row."""
        worst = np.zeros(rows.values.shape)
        for line, radius in enumerate(radii.tolist()):
            row = rows[line]
            answer = np.asarray(self.worst_distribution(row, radius) if radius else row.probabilities, np.float64)
            if answer.shape != row.values.shape:
                raise self._not_a_distribution(len(row.values), answer)
            worst[line, row.columns] = answer
        return worst

    def worst_values(self, rows: RowBatch, radii: Floats) -> ArrayLike:
        """The lowest mean of each row of a batch. That is enough for everything but worst-case models."""
        return floats(np.einsum("ij,ij->i", self.checked_distributions(rows, radii), rows.values))

    def worst_case(self, probabilities: ArrayLike, values: ArrayLike, agent: int | str = 0) -> WorstCase:
        """The lowest mean of `values` over the ball around `probabilities`, and a distribution that attains it.

        With two axes, `probabilities` is a batch of rows, and `values` is one line for all or one for each.

        >>> import drmg
        >>> drmg.TV(0.25).worst_case([[0.5, 0.5], [0.0, 1.0]], [0, 8]).value
        array([2., 6.])
        """
        nominal = np.asarray(probabilities, np.float64)
        worth = np.asarray(values, np.float64)
        if nominal.ndim == 2 and worth.shape == nominal.shape[1:]:
            worth = np.broadcast_to(worth, nominal.shape)
        if nominal.ndim not in (1, 2) or nominal.shape != worth.shape or nominal.size == 0:
            raise DrmgError(
                f"probabilities and values must be equally long, flat or in rows, not {nominal.shape} and {worth.shape}"
            )
        solver = self._python_worst_case if self.is_python else self._compiled_worst_case
        if nominal.ndim == 2:
            return solver(nominal, worth, self._radius_of(agent))
        value, distribution = solver(nominal[None], worth[None], self._radius_of(agent))
        return WorstCase(value.item(), distribution[0])

    def with_radius(self, radius: GivenRadius) -> Self:
        other = copy.copy(self)
        Ball.__init__(other, radius)
        return other

    def radii(self, agents: Sequence[str]) -> Floats:
        """One radius an agent, for the methods that take no more than that."""
        if isinstance(self.radius, RowRadii):
            raise DrmgError(f"this algorithm or kind of game takes one radius an agent, and not {self!r}")
        return for_agents(self.radius, agents)

    def check_agents(self, agents: Sequence[str]) -> None:
        if not isinstance(self.radius, RowRadii):
            self.radii(agents)

    def largest_radii(self, layout: Layout) -> Floats:
        """(players,): over all of a game's rows."""
        if isinstance(self.radius, RowRadii):
            return floats(self.radius.table(layout).max(axis=(0, 2)))
        return self.radii(layout.agents)

    @property
    def is_python(self) -> bool:
        return self.kind == PLAIN_PYTHON or self._replaces_kernel

    @property
    def gives_distributions(self) -> bool:
        return not self._overrides("worst_values") or any(
            map(self._overrides, ("worst_distribution", "worst_distributions"))
        )

    @property
    def may_leave_support(self) -> bool:
        """Whether it matters what mass would earn on a transition of probability 0."""
        undeclared = self.sees_every_state is None and self.is_python and not self.depends_on_values_alone
        return bool(self.radius != 0.0 and (self.moves_mass_freely or self.sees_every_state or undeclared))

    @property
    def needs_the_game(self) -> bool:
        """Whether it comes from known models, and leaves a learner nothing to learn."""
        return False

    def on(self, game: MarkovGame) -> tuple[Ball, Rows]:
        """The ball as it stands around one game, and the rows whose outcomes it may give mass to."""
        return self, game.rows

    def moved_rewards_in(self, game: MarkovGame) -> MovedRewards | None:
        """What moved mass earns takes a while to work out, so that is done only where it matters."""
        if not self.may_leave_support:
            return None
        return game.listed_rewards if self.carries_mass else game.moved_rewards

    @property
    def state_count(self) -> int | None:
        """How many states there are, if it lists them all."""
        return None

    def check_found_states(self) -> None:
        """Refuse, if it cannot serve where the states are found from data."""

    def for_kernels(self, agents: Sequence[str], layout: Layout | None = None) -> KernelBall:
        """Give `layout` where the rows to be valued are its own."""
        if self._overrides("worst_case"):
            raise DrmgError(
                f"{type(self).__name__} overrides worst_case, which no solver calls; write worst_distribution"
            )
        by_row = layout is not None and isinstance(self.radius, RowRadii)
        row_radii = self.radius.table(layout) if by_row else _NO_ROW_RADII  # type: ignore[union-attr, arg-type]
        radii = floats(row_radii.max(axis=(0, 2))) if by_row else self.radii(agents)
        if not self.is_python:
            return KernelBall(self.kind, 0, bool(self.moves_mass_freely), radii, row_radii)
        # Kernels cannot hold an object, so it is filed for as long as they hold the radii.
        IN_USE[id(radii)] = PythonBall(self, agents, layout, bool(self.sees_every_state))
        weakref.finalize(radii, IN_USE.pop, id(radii), None)
        return KernelBall(PLAIN_PYTHON, id(radii), bool(self.moves_mass_freely), radii, row_radii)

    def checked_distributions(self, rows: RowBatch, radii: Floats) -> Floats:
        values = rows.values
        rows.values = values.copy()  # a user's code may shift or sort them in place
        worst = np.asarray(self.worst_distributions(rows, radii), np.float64)
        rows.values = values
        if worst.shape != rows.values.shape:
            raise DrmgError(f"{self!r}.worst_distributions must give an array {rows.values.shape}, not {worst.shape}")
        totals = np.einsum("ij->i", worst)
        if not (worst.min() >= -1e-9 and np.abs(totals - 1).max() <= 1e-6):
            line = int(np.argmin((worst.min(axis=1) >= -1e-9) & (np.abs(totals - 1) <= 1e-6)))
            raise self._not_a_distribution(len(rows[line].values), worst[line, rows[line].columns])
        return np.asarray(np.maximum(worst, 0.0) / totals[:, None])

    def attaining_distributions(self, rows: RowBatch, radii: Floats) -> Floats:
        """The worst distributions, known to attain the worst values, which a subclass may find by other code."""
        worst = self.checked_distributions(rows, radii)
        if self._overrides("worst_values"):
            error = np.abs(np.einsum("ij,ij->i", worst, rows.values) - self.checked_values(rows, radii))
            if (error > 1e-6 * np.abs(rows.values).max(axis=1)).any():
                raise DrmgError(
                    f"{type(self).__name__} needs a method worst_distribution(self, row, radius) that attains its "
                    "worst_values, for a worst-case model"
                )
        return worst

    def checked_values(self, rows: RowBatch, radii: Floats) -> Floats:
        worst = np.asarray(self.worst_values(rows, radii), np.float64)
        if worst.shape != radii.shape or not np.isfinite(worst).all():
            raise DrmgError(f"{self!r}.worst_values must give {len(radii)} finite numbers, one a row, not {worst}")
        return worst

    def _compiled_worst_case(self, probabilities: Floats, values: Floats, radius: float) -> WorstCase:
        worst = WorstCase(np.empty(len(values)), np.zeros(values.shape))
        work = np.empty((4, values.shape[1] + 2, WIDTH))
        type(self).table_kernel(np.array([probabilities, values]), radius, bool(self.moves_mass_freely), work, *worst)
        if math.isnan(worst.value[0]):
            raise bad_rows()
        return worst

    def _python_worst_case(self, probabilities: Floats, values: Floats, radius: float) -> WorstCase:
        totals = probabilities.sum(axis=1, keepdims=True)
        if not (probabilities.min() >= 0 and np.abs(totals - 1).max() <= 1e-6 and np.isfinite(values).all()):
            raise bad_rows()
        radii = np.full(len(values), radius)
        user = PythonBall(self, (), None, bool(self.sees_every_state))

        def answer() -> tuple[RowBatch, Floats]:
            if user.sees_every_state:
                source = np.broadcast_to(np.arange(values.shape[1]), values.shape)
                rows = RowBatch(probabilities / totals, values, source, np.full(len(values), values.shape[1]), False)
            else:
                floors = values.min(axis=1) if self.moves_mass_freely else None
                rows, source = without_impossible(probabilities / totals, values, floors)
            if rows.free:
                source = np.column_stack([source, values.argmin(axis=1)])
            worst = np.zeros(values.shape)
            np.add.at(worst, (np.arange(len(values))[:, None], source), self.attaining_distributions(rows, radii))
            return rows, worst

        worst = user.ask(answer)
        return WorstCase(np.einsum("ij,ij->i", worst, values), worst)

    def _radius_of(self, agent: int | str) -> float:
        if isinstance(self.radius, float):
            return self.radius
        if isinstance(self.radius, RowRadii):
            raise DrmgError(
                f"worst_case is told of no row, so it cannot use {self!r}; choose a radius with with_radius"
            )
        by_agent = self.radius if isinstance(self.radius, dict) else dict(enumerate(self.radius))
        if agent not in by_agent:
            raise DrmgError(f"{self!r} has no radius for agent {agent!r}")
        return by_agent[agent]  # type: ignore[index]

    def _overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Ball, method)

    def _not_a_distribution(self, length: int, answer: Floats) -> DrmgError:
        return DrmgError(f"{self!r}.worst_distribution must give {length} probabilities that sum to 1, not {answer}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({list(self.radius) if isinstance(self.radius, tuple) else self.radius})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(type(self))


@dataclass(eq=False)
class PythonBall:
    """A ball written in Python, while one job uses it."""

    ball: Ball
    agents: Sequence[str]
    layout: Layout | None
    sees_every_state: bool

    def ask(self, answer: Callable[[], tuple[RowBatch, Floats]]) -> Floats:
        """`answer` offers the ball some rows. If it then looks at where they lead, they are offered again in full."""
        rows, result = answer()
        ball = self.ball
        declared = ball.sees_every_state is not None or ball.moves_mass_freely or ball.depends_on_values_alone
        if declared or self.sees_every_state or not rows.next_states_were_read:
            return result
        self.sees_every_state = True
        return answer()[1]


IN_USE: dict[int, PythonBall] = {}


def checked_ball(ball: object) -> Ball:
    if not isinstance(ball, Ball):
        raise DrmgError(f"ball must be a ball such as drmg.TV(0.1) or drmg.KL(0.1), not {ball!r}")
    return ball


def bad_rows() -> DrmgError:
    return DrmgError("probabilities must not be negative and must sum to 1, and values must be finite")
