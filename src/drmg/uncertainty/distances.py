"""Distances between states, and the states in clusters of near ones, which let a search skip most of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from drmg.kernels.arrays import WIDTH, Floats, Ints, floats, ints
from drmg.model import limits
from drmg.model.errors import Argument, DrmgError
from drmg.model.labels import Label

CLUSTER = 32
METRICS = {"manhattan": "cityblock", "euclidean": "euclidean", "chebyshev": "chebyshev"}

Distance = str | Callable[[Any, Any], float] | Floats


class Geometry(NamedTuple):
    """Destinations stand in `order`, padded to whole clusters."""

    order: Ints  # (places,): each place's state, or the number of states for padding
    distance: Floats  # (states, places), with inf from a state to itself
    nearest: Floats  # (states, clusters): the least distance to each
    home: Ints  # (states,): the nearest cluster


def checked_matrix(distance: Any, labels: Sequence[Label] | None = None) -> Floats:
    try:
        matrix = floats(np.array(distance, np.float64))
    except (TypeError, ValueError):
        raise DrmgError(
            f"distance must be a function of two states, an array (S, S) or one of {', '.join(METRICS)}, "
            "and give numbers"
        ) from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or not matrix.size:
        raise DrmgError(f"the distances must be one number for each pair of states, (S, S), not {matrix.shape}")
    wrong = ~(matrix >= 0)
    np.fill_diagonal(wrong, matrix.diagonal() != 0)
    if wrong.any():
        first, second = np.argwhere(wrong)[0].tolist()
        pair = (first, second) if labels is None else (labels[first], labels[second])
        raise DrmgError(
            f"the distance from {pair[0]!r} to {pair[1]!r} is {matrix[first, second]}, but a distance must be at "
            "least 0, and 0 from a state to itself"
        )
    return matrix


def measured(distance: str | Callable[[Any, Any], float], labels: Sequence[Label]) -> Floats:
    """(states, states)."""
    limits.refuse_past_memory(32.0 * len(labels) ** 2, f"the distances between {len(labels):,} states")
    if callable(distance):
        rows = (np.array([distance(first, second) for second in labels]) for first in labels)
        return checked_matrix(list(rows), labels)
    from scipy.spatial.distance import cdist  # SciPy is slow to import

    points = [_coordinates(label) for label in labels]
    if len({len(point) for point in points}) > 1:
        raise DrmgError(
            f"the {distance} distance needs as many numbers in each state; give ", Argument.bare("distance")
        )
    return floats(cdist(points, points, METRICS[distance]))  # type: ignore[call-overload]


def _coordinates(label: Label) -> list[float]:
    """A table gives a tuple back as its text."""
    parts = label.strip("()[] ,").split(",") if isinstance(label, str) else label
    try:
        point = np.array(parts, np.float64).ravel()
    except (TypeError, ValueError):
        point = np.full(1, np.nan)
    if not np.isfinite(point).all():
        raise DrmgError(
            f"state {label!r} is no number or tuple of numbers, so say how far apart states lie: give ",
            Argument.bare("distance"),
            " as a function of two states, or as an array",
        )
    return list(point)


def geometry_of(matrix: Floats) -> Geometry:
    states = len(matrix)
    order = np.concatenate([*_clusters(matrix, np.arange(states)), np.full(-states % CLUSTER, states)])
    distance = np.full((states, len(order)), np.inf)
    distance[:, :states] = matrix.take(order[:states], axis=1)
    distance[order[:states], np.arange(states)] = np.inf
    nearest = least_by_cluster(distance)
    return Geometry(ints(order), distance, nearest, ints(nearest.argmin(axis=1)))


def least_by_cluster(by_place: Floats) -> Floats:
    """(lines, clusters), padded with inf to whole vectors."""
    least = by_place.reshape(len(by_place), -1, CLUSTER).min(axis=2)
    return floats(np.hstack([least, np.full((len(least), -least.shape[1] % WIDTH), np.inf)]))


def _clusters(matrix: Floats, members: Ints) -> list[Ints]:
    """Halve the states along their longest way across, until each part is one cluster."""
    if len(members) <= CLUSTER:
        return [members]
    one = members[matrix[members[0], members].argmax()]
    other = members[matrix[one, members].argmax()]
    along = np.minimum(matrix[one, members], 1e100) ** 2 - np.minimum(matrix[other, members], 1e100) ** 2
    members = members[np.argsort(along, kind="stable")]
    half = CLUSTER * -(-len(members) // (2 * CLUSTER))
    return _clusters(matrix, members[:half]) + _clusters(matrix, members[half:])
