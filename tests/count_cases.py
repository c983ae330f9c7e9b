"""Seeded games over counts of actions. The benchmarks use these too."""

import itertools
from collections import Counter
from types import SimpleNamespace

import numpy as np

import drmg

# Each type's numbers of agents and of actions.
SHAPES = [
    [(2, 3)],
    [(5, 2)],
    [(3, 3)],
    [(2, 2), (2, 2)],
    [(1, 3), (2, 2)],
    [(2, 1), (3, 2)],
    [(3, 1)],
    [(2, 2), (1, 1)],
]


def random_case(seed, shape):
    """A count game, and dense arrays by joint action that were filled without the product."""
    rng, states, horizon = np.random.default_rng(seed), 3, 3
    kinds = [kind for kind, (size, _) in enumerate(shape) for _ in range(size)]
    seats = [(kind, action) for kind, (_, actions) in enumerate(shape) for action in range(actions)]
    options = [shape[kind][1] for kind in kinds]
    counts_of = {}
    for joint in np.ndindex(*options):
        taken = Counter(zip(kinds, joint, strict=True))
        counts_of[joint] = tuple(taken[seat] for seat in seats)
    moves, pay, by_next, shift = {}, {}, rng.choice([1, states]), rng.choice([-2, 0, 2])
    for key in itertools.product(range(states), sorted(set(counts_of.values()))):
        weights = rng.random(states) * (rng.permutation(states) > 0) + 0.2 * (rng.random(states) < 0.5)
        moves[key] = weights / weights.sum()
        drawn = np.broadcast_to(rng.normal(shift, 1, (by_next, len(seats))), (states, len(seats)))
        pay[key] = np.where(key[1], drawn, np.nan)
    settings = {"terminal": [2] * int(rng.random() < 0.5), "discount": float(rng.choice([1.0, 0.9]))}
    game = drmg.CountGame.from_functions(
        lambda state, counts: [moves[state, tuple(row)] for row in counts],
        lambda state, counts: {to: [pay[state, tuple(row)][to] for row in counts] for to in range(states)},
        agents={f"t{kind}": size for kind, (size, _) in enumerate(shape)},
        actions={f"t{kind}": actions for kind, (_, actions) in enumerate(shape)},
        states=states,
        horizon=horizon,
        initial=rng.dirichlet(np.ones(states)),
        **settings,
    )
    transitions = np.zeros((horizon, states, *options, states))
    rewards = np.zeros((len(kinds), *transitions.shape))
    for state, (joint, counts) in itertools.product(range(states), counts_of.items()):
        transitions[:, state, *joint] = moves[state, counts]
        for agent, seat in enumerate(zip(kinds, joint, strict=True)):
            rewards[agent, :, state, *joint] = pay[state, counts][:, seats.index(seat)]
    return SimpleNamespace(**locals())
