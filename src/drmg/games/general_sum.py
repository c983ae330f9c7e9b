"""A stand-in for the general-sum game in f-MORNAVI's experiments, whose own numbers are not known."""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

from drmg.games.cooperative import Payoffs, two_roads
from drmg.model.errors import flag

if TYPE_CHECKING:
    from drmg.model.game import MarkovGame


def general_sum(chicken: bool = False) -> MarkovGame:
    """The roads of `cooperative`, ending in a chase (high), a dilemma (medium) or a battle of the sexes (trap).

    chicken: the high state holds Chicken, which has several equilibria, in place of the chase, which has one.
    """
    chase = _table((1.0, 0.8), (0.8, 0.95), (0.85, 1.0), (0.95, 0.85))
    return two_roads(
        "general-sum",
        {
            "high": _table((0.9, 0.9), (0.6, 1.0), (1.0, 0.6), (0.0, 0.0)) if flag("chicken", chicken) else chase,
            "medium": _table((0.65, 0.65), (0.4, 0.75), (0.75, 0.4), (0.55, 0.5)),
            "trap": _table((0.15, 0.1), (0.0, 0.0), (0.0, 0.0), (0.05, 0.15)),
        },
    )


def _table(*rewards: tuple[float, float]) -> Payoffs:
    return dict(zip(product(("left", "right"), repeat=2), rewards, strict=True))
