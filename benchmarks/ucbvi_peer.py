"""Prints the episodes a second of rlberry's UCBVI with its planner compiled. It needs rlberry-scool and numba."""

import time

import numba
import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents.ucbvi import ucbvi

for name in ("backward_induction_reward_sd", "backward_induction_in_place"):
    setattr(ucbvi, name, numba.njit(getattr(ucbvi, name)))

rng = np.random.default_rng(0)
transitions = np.zeros((20, 9, 20))
for row in transitions.reshape(-1, 20):
    row[rng.choice(20, 3, replace=False)] = 0.1 + 0.7 * rng.dirichlet(np.ones(3))
agent = ucbvi.UCBVIAgent(FiniteMDP(rng.random((20, 9)), transitions), horizon=10)
agent.set_writer(None)
agent.fit(10)
start = time.perf_counter()
agent.fit(10_000)
print(10_000 / (time.perf_counter() - start))
