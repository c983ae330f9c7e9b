"""A Nash equilibrium at the end of the path on which probability × (value − worth) = barrier × weight.

Under a high barrier the only solution is close to the weights. For almost all weights a path leads from
there to an equilibrium, however many ties the game has, and regret along it is at most the barrier. The path
may turn back, so it is followed by its length, in the logarithms of the probabilities and of the barrier.
"""

import math

from drmg.equilibria.indifference import Search, eliminate, linearise, settle
from drmg.equilibria.lemke_howson import MOST_REGRET
from drmg.equilibria.patience import PATIENCE, spend
from drmg.kernels.arrays import Floats
from drmg.kernels.compiling import inner, kernel

_HIGHEST_BARRIER = 5.0
_FIRST_FINISH = 0.03


@kernel
def follow_path(search: Search, weights: Floats, vectors: Floats, caution: float, steps: int) -> bool:
    """Leave an equilibrium in `search.mixture`, and say whether it passed the check.

    Each agent's `weights` are positive and sum to 1. `vectors` is scratch, (3, lines of `search.system`).
    Greater `caution` takes shorter steps.
    """
    point = vectors[0]
    tangent = vectors[1]
    trial = vectors[2]
    actions = len(weights)
    last = len(point) - 1
    for k in range(last + 1):
        point[k] = math.log(weights[k]) if k < actions else 0.0
        tangent[k] = 0.0
    point[last] = math.log(_HIGHEST_BARRIER)
    tangent[last] = -1.0
    length = 1.0
    orientation = 0.0
    finish_at = _FIRST_FINISH
    patience = PATIENCE
    for _ in range(steps):
        patience = spend(patience, search.payoffs.size * len(search.payoffs) + len(point) ** 3)
        for k in range(last + 1):
            trial[k] = point[k] + length * tangent[k]
        sign, drift = _correct(search, weights, tangent, trial, 0.6 / caution)
        norm = 0.0
        for k in range(last + 1):
            if k < actions or k == last:
                norm += search.system[k, last + 2] ** 2
        norm = math.sqrt(norm)  # 1 over the cosine of the turn
        # A change of sign means that the step jumped to another path, or back along this one.
        if sign == 0.0 or (orientation != 0.0 and (sign != orientation or not norm < 1.0 + 0.4 / caution)):
            length *= 0.4
            if length < 1e-7:
                break
            continue
        orientation = sign
        for k in range(last + 1):
            point[k] = trial[k]
            tangent[k] = search.system[k, last + 2] / norm if k < actions or k == last else 0.0
        if drift < 0.05 / caution:
            length *= 2.0
        elif drift < 0.2 / caution:
            length *= 1.3
        else:
            length *= 0.9
        length = length if length < 4.0 else 4.0

        barrier = math.exp(point[last])
        if barrier < finish_at:
            finish_at = 0.2 * barrier
            if settle(search, 7):
                return True
        if barrier < 0.5 * MOST_REGRET or barrier > _HIGHEST_BARRIER:
            break
    for action in range(actions):
        search.mixture[action] = math.exp(point[action])
    return settle(search, 0)


@inner
def _correct(search: Search, weights: Floats, tangent: Floats, trial: Floats, reach: float) -> tuple[float, float]:
    """Move `trial` onto the path, across `tangent`, and leave the new tangent in the system's last column.

    Returns the path's orientation, or 0 on failure, and the size of the first correction.
    """
    first = search.first
    mixture = search.mixture
    system = search.system
    actions = len(weights)
    last = len(trial) - 1
    drift = 0.0
    for iteration in range(8):
        for action in range(actions):
            mixture[action] = math.exp(trial[action])
        if linearise(search) == math.inf:
            break
        barrier = math.exp(trial[last])
        on_path = True
        for agent in range(len(first) - 1):
            value = barrier
            for action in range(first[agent], first[agent + 1]):
                value += mixture[action] * search.worth[action]
            for action in range(first[agent], first[agent + 1]):
                trial[action] = math.log(mixture[action])
                push = barrier * weights[action] / mixture[action]
                error = value - search.worth[action] - push
                on_path &= abs(error) <= 0.05 * reach * push + 2e-15
                for column in range(actions):
                    system[action, column] *= mixture[column]
                system[action, action] = -push
                system[action, last] = push
                system[action, last + 1] = error
                system[actions + agent, action] = mixture[action]
        for column in range(last + 1):
            system[last, column] = tangent[column]
        system[last, last + 2] = 1.0
        sign = eliminate(system, last + 1)
        size = 0.0
        for k in range(last + 1):
            if k < actions or k == last:
                trial[k] += system[k, last + 1]
                if not abs(system[k, last + 1]) <= size:
                    size = abs(system[k, last + 1])
        if iteration == 0:
            drift = size
        if sign == 0.0 or not size <= reach:
            break
        if on_path and size < 0.05 * reach:
            return sign, drift
    return 0.0, drift
