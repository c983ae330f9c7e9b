"""Two carts share a narrow aisle. `model` is what their engineer believes, and carts.csv stands for a real log.

The log is simulated, in an aisle that jams far more often than the model says. Running this file writes it anew.
"""

from pathlib import Path

import drmg

PAY = {("fast", "fast"): (3, 3), ("fast", "slow"): (2.5, 2), ("slow", "fast"): (2, 2.5), ("slow", "slow"): (2, 2)}


def aisle(jam_chance):
    def step(state, speeds, rng):
        if state == "jam":
            return ("clear" if rng.random() < 0.4 else "jam"), (0, 0)
        jams = speeds == ("fast", "fast") and rng.random() < jam_chance
        return ("jam" if jams else "clear"), PAY[speeds]

    def actions(state):
        return dict.fromkeys("ab", ("wait",) if state == "jam" else ("fast", "slow"))

    return drmg.Simulator.from_function(step, initial="clear", actions=actions, horizon=8, reward_range=(0, 3))


model = aisle(jam_chance=0.1)
real = aisle(jam_chance=0.4)

if __name__ == "__main__":
    in_use = drmg.solve(model.estimate(), drmg.TV(0)).policy
    drmg.write_table(drmg.play(real, in_use, episodes=40), Path(__file__).with_suffix(".csv"))
