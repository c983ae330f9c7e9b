"""The ICU-Sepsis model as two cooperating agents. Needs `pip install icu-sepsis`.

This is a benchmark for algorithms and not medical advice. Its figures say nothing about how to treat anyone.

The model has 716 states and 25 treatments: five levels of fluids by five of vasopressors. Here one agent sets each,
and both earn 1 if the patient survives. The probabilities are estimates from records, hence the ball around them.
"""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

import drmg

HORIZON = 20
LEVELS = 5
SURVIVAL = 714
TERMINAL = [713, 714, 715]


def sepsis_game():
    package = find_spec("icu_sepsis")
    if package is None:
        raise SystemExit("This example needs the model's data: pip install icu-sepsis")
    with np.load(Path(package.origin).parent / "envs" / "assets" / "dynamics.npz") as model:
        transitions = model["tx_mat"]
        start = model["d_0"]
    states = len(start)
    # Treatment k is read as fluids k // 5 and vasopressors k % 5. The other reading only swaps the agents' names.
    transitions = transitions.reshape(states, LEVELS, LEVELS, states)
    # The reward depends on the next state, so its axes are (agent, step, state, fluids, vasopressors, next state).
    rewards = np.broadcast_to((np.arange(states) == SURVIVAL).astype(float), (2, 1, *transitions.shape))
    return drmg.MarkovGame.from_arrays(
        transitions,
        rewards,
        horizon=HORIZON,
        initial=start,
        terminal=TERMINAL,
        agents=["fluids", "vasopressors"],
        name="icu-sepsis",
    )


def main():
    game = sepsis_game()
    balls = {"ordinary": drmg.TV(0), "robust": drmg.TV(0.05)}
    print(f"A benchmark, not medical advice. The chance of a recorded survival within {HORIZON} steps:")
    results = {}
    for name, ball in balls.items():
        policy = drmg.solve(game, ball).policy
        estimated, worst = (drmg.evaluate(game, policy, world).values[0] for world in balls.values())
        print(f"{name:>9} policy: {estimated:.6f} in the model, {worst:.6f} in the worst case within TV 0.05")
        results[name] = estimated, worst
    return results


if __name__ == "__main__":
    main()
