"""A Nash equilibrium for any number of agents, by a chain of methods whose answers are all checked."""

from functools import lru_cache, reduce
from itertools import pairwise

import numpy as np

from drmg.equilibria.barrier_path import follow_path
from drmg.equilibria.indifference import new_search, settle
from drmg.equilibria.lemke_howson import MOST_REGRET, pivoted_nash
from drmg.kernels.arrays import Floats
from drmg.model.errors import SolverError

_ATTEMPTS = 60


def any_nash(payoffs: Floats) -> list[Floats]:
    """Like `mixed_nash`, but by Lemke-Howson first where just two agents have a choice."""
    shape = payoffs.shape[1:]
    choosers = [agent for agent, actions in enumerate(shape) if actions > 1]
    if len(choosers) == 2:
        pair = pivoted_nash(payoffs[choosers].reshape(2, shape[choosers[0]], shape[choosers[1]]))
        if pair is not None:
            return [pair[choosers.index(agent)] if agent in choosers else np.ones(1) for agent in range(len(shape))]
    return mixed_nash(payoffs)


def joint_play(mixtures: list[Floats]) -> Floats:
    """(rows,): the chance of each joint action when agents mix independently."""
    return reduce(np.multiply.outer, mixtures).ravel()


def mixed_nash(payoffs: Floats) -> list[Floats]:
    """One mixture an agent, with regret at most 1e-10. `payoffs` is (agents, A1, ..., Am), in [0, 1], m ≥ 2.

    Each attempt follows a barrier path from new weights and, if it loses the path, tries Newton's method from
    random supports. The same payoffs always give the same answer.
    """
    search = new_search(payoffs)
    shape = payoffs.shape[1:]
    vectors = np.empty((3, len(search.system)))
    mixtures = [search.mixture[start:end] for start, end in pairwise(search.first.tolist())]
    for attempt in range(_ATTEMPTS):
        if follow_path(search, _weights(shape, attempt), vectors, 1.0 + attempt % 4, 500 * (1 + attempt)):
            return mixtures
        random = np.random.default_rng(attempt)
        for _ in range(10):
            search.mixture[:] = random.random(len(search.mixture)) ** 6
            if settle(search, 20):
                return mixtures
    raise SolverError(
        f"found no Nash equilibrium with regret at most {MOST_REGRET:g} in a stage game of "
        f"{' × '.join(map(str, shape))} actions; a CCE or CE is easier to find"
    )


@lru_cache(maxsize=256)
def _weights(shape: tuple[int, ...], attempt: int) -> Floats:
    """Uneven weights, more so at later attempts: a symmetric game's path would fork under even ones."""
    random = np.random.default_rng(attempt)
    draws = [np.exp(random.uniform(0, min(1 + attempt, 6), actions)) for actions in shape]
    return np.concatenate([draw / draw.sum() for draw in draws])
