"""Newton's method on the conditions of a Nash equilibrium, for any number of agents.

The unknowns are each action's probability (all agents' actions in one run), then each agent's value.
"""

from typing import NamedTuple

import numpy as np

from drmg.equilibria.lemke_howson import MOST_REGRET
from drmg.equilibria.patience import PATIENCE, spend
from drmg.kernels.arrays import Floats, Ints, floats
from drmg.kernels.compiling import inner, kernel

# Where equilibria are not isolated, the last bits of the payoffs would choose among them. So payoffs are
# rounded to a grid, which changes a regret by at most one spacing.
_GRID = 2.0**-36
_ACCEPTED = 0.99 * MOST_REGRET - _GRID


class Search(NamedTuple):
    payoffs: Floats  # (agents, joint actions)
    first: Ints  # (agents + 1,): each agent's first action
    joint: Ints  # (agents,): the joint action being visited
    after: Floats  # (agents,): the probability of the later agents' part in it
    mixture: Floats  # (actions,): the current guess, and in the end the answer
    worth: Floats  # (actions,): each action's payoff against `mixture`
    best: Floats  # (agents,): each agent's highest worth
    system: Floats  # a line for each unknown and one for a path's parameter, with two right-hand sides


def new_search(payoffs: Floats) -> Search:
    agents = len(payoffs)
    actions = sum(payoffs.shape[1:])
    return Search(
        (np.rint(floats(payoffs) / _GRID) * _GRID).reshape(agents, -1),
        np.array((0, *payoffs.shape[1:]), np.int64).cumsum(),
        np.empty(agents, np.int64),
        np.empty(agents),
        np.empty(actions),
        np.empty(actions),
        np.empty(agents),
        np.empty((actions + agents + 1, actions + agents + 3)),
    )


@inner
def linearise(search: Search) -> float:
    """Scale each mixture to sum to 1 and return the largest regret, which is infinite if it is not a number.

    Fills `worth` and `best`, and `system` with the derivatives of (worth − value) and of each mixture's sum.
    """
    payoffs, first, joint, after, mixture, worth, best, system = search
    agents = len(joint)
    actions = len(mixture)
    for line in range(system.shape[0]):
        for column in range(system.shape[1]):
            system[line, column] = 0.0
    for agent in range(agents):
        joint[agent] = first[agent]
        mass = 0.0
        for action in range(first[agent], first[agent + 1]):
            mass += mixture[action]
        if not 0.0 < mass < np.inf:
            return np.inf
        for action in range(first[agent], first[agent + 1]):
            mixture[action] /= mass
            system[action, actions + agent] = -1.0
            system[actions + agent, action] = 1.0

    patience = PATIENCE
    for row in range(payoffs.shape[1]):
        patience = spend(patience, agents * agents)
        chance = 1.0
        for agent in range(agents - 1, -1, -1):
            after[agent] = chance
            chance *= mixture[np.uint64(joint[agent])]
        before = 1.0
        for agent in range(agents - 1):
            own = np.uint64(joint[agent])
            between = before
            for other in range(agent + 1, agents):
                theirs = np.uint64(joint[other])
                chance = between * after[other]
                system[own, theirs] += chance * payoffs[agent, row]
                system[theirs, own] += chance * payoffs[other, row]
                between *= mixture[theirs]
            before *= mixture[own]
        for agent in range(agents - 1, -1, -1):
            joint[agent] += 1
            if joint[agent] < first[agent + 1]:
                break
            joint[agent] = first[agent]

    regret = 0.0
    for agent in range(agents):
        other = (agent + 1) % agents
        highest = -np.inf
        expected = 0.0
        for action in range(first[agent], first[agent + 1]):
            value = 0.0
            for column in range(first[other], first[other + 1]):
                value += system[action, column] * mixture[column]
            worth[action] = value
            highest = value if value > highest else highest
            expected += mixture[action] * value
        best[agent] = highest
        if not highest - expected <= regret:
            regret = highest - expected if highest - expected < np.inf else np.inf
    return regret


@inner
def eliminate(system: Floats, size: int) -> float:
    """Solve the leading square for the two columns after it. Returns the determinant's sign, or 0."""
    sign = 1.0
    patience = PATIENCE
    for k in range(size):
        patience = spend(patience, size * size)
        chosen = k
        largest = 0.0
        for line in range(k, size):
            if abs(system[line, k]) > largest:
                chosen = line
                largest = abs(system[line, k])
        if largest == 0.0:
            return 0.0
        if (chosen != k) != (system[chosen, k] < 0.0):
            sign = -sign
        inverse = 1.0 / system[chosen, k]
        for column in range(k, size + 2):
            entry = system[chosen, column]
            system[chosen, column] = system[k, column]
            system[k, column] = entry * inverse
        for line in range(size):
            factor = system[line, k]
            if line != k and factor != 0.0:
                for column in range(k + 1, size + 2):
                    system[line, np.uint64(column)] -= factor * system[k, np.uint64(column)]
    return sign


@kernel
def settle(search: Search, steps: int) -> bool:
    """Move `mixture` to a nearby equilibrium, and say whether the result passed the check.

    Each step guesses the support anew: an action stays if its probability exceeds its loss against the best.
    """
    first = search.first
    mixture = search.mixture
    worth = search.worth
    system = search.system
    size = len(system) - 1
    previous = np.inf
    for step in range(steps + 1):
        regret = linearise(search)
        # One more step usually takes a passing answer to full precision.
        if regret <= 1e-14 or (regret <= _ACCEPTED and (previous <= MOST_REGRET or step == steps)):
            return True
        if regret == np.inf or step == steps:
            break
        previous = regret
        for agent in range(len(first) - 1):
            for action in range(first[agent], first[agent + 1]):
                loss = search.best[agent] - worth[action]
                if mixture[action] >= loss:
                    # Damping keeps the step finite where equilibria are not isolated.
                    system[action, action] = -0.1 * regret
                    system[action, size] = loss
                else:
                    for column in range(size):
                        system[action, column] = 0.0
                    system[action, action] = 1.0
                    system[action, size] = -mixture[action]
        if eliminate(system, size) == 0.0:
            break
        for action in range(len(mixture)):
            moved = mixture[action] + system[action, size]
            mixture[action] = moved if moved > 1e-15 else 0.0
    return False
