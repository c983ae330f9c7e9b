"""A CCE with few rows, made from a Nash equilibrium of a constant-sum game."""

import numpy as np

from drmg.kernels.arrays import Floats, Ints


def thin_coupling(payoff: Floats, joint: Floats) -> Floats:
    """A play (A1, A2) with the marginals and the mean payoff of the product `joint`, on at most A1 + A2 rows.

    Those decide every gain under CCE. Lay each agent's probabilities around a wheel, turn one wheel by some angle,
    and spin a single pointer. The mean over all angles is the product, so some angle has its payoff exactly.
    """
    first = np.cumsum(joint.sum(axis=1))
    second = np.cumsum(joint.sum(axis=0))
    first /= first[-1]
    second /= second[-1]
    value = (payoff * joint).sum()

    def arcs(angle: float) -> tuple[tuple[Ints, Ints], Floats]:
        edges = np.unique(np.concatenate([[0.0], first, (second - angle) % 1.0]))
        middles = (edges[:-1] + edges[1:]) / 2
        return (np.searchsorted(first, middles), np.searchsorted(second, (middles + angle) % 1.0)), np.diff(edges)

    def surplus(angle: float) -> float:
        actions, lengths = arcs(angle)
        return float(payoff[actions] @ lengths - value)

    # The surplus has mean 0, so a fine enough grid finds both signs, unless it is 0 throughout.
    for points in (16, 256, 4096, 65536):
        surpluses = np.array([surplus(point / points) for point in range(points)])
        if surpluses.min() <= 1e-14 and surpluses.max() >= -1e-14:
            break
    below = float(surpluses.argmin() / points)
    above = float(surpluses.argmax() / points)
    for _ in range(55):
        middle = (below + above) / 2
        if surplus(middle) < 0:
            below = middle
        else:
            above = middle
    coupling = np.zeros(joint.shape)
    np.add.at(coupling, *arcs(above))
    return np.where(joint > 0, coupling, 0.0)
