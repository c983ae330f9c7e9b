"""`certify`, where episodes end before anyone has acted in their last states."""

import pandas as pd
import pytest

import drmg
from drmg.model.errors import ContradictionError


def test_a_state_met_only_at_the_horizon_may_have_actions_of_its_own():
    def actions(state):
        return [["wait"] if state == "jam" else ["go"]]

    aisle = drmg.Simulator.from_function(
        lambda state, joint, rng: ("jam", 1.0), initial="clear", actions=actions, horizon=1, reward_range=(0, 1)
    )
    policy = drmg.Policy.from_mapping({(0, "clear"): ("go",), (0, "jam"): ("wait",)}, agents=["0"], horizon=1)
    assert 0.9 < drmg.certify(aisle, policy, drmg.KL(0), episodes=200).values[0] <= 1


def test_last_steps_with_no_next_state_can_contradict_fixed_rewards():
    lines = [(episode, 0, "here", "go", 1.0, "here") for episode in range(30)]
    lines += [(episode, 1, "here", "go", float(episode % 2), None) for episode in range(30)]
    log = pd.DataFrame(lines, columns=["episode", "step", "state", "action", "reward", "next_state"])
    policy = drmg.Policy.from_mapping({(0, "here"): ("go",), (1, "here"): ("go",)}, agents=["agent"], horizon=2)
    terms = {"horizon": 2, "reward_range": (0, 1)}
    assert "as they have so far" not in drmg.certify(log, policy, drmg.TV(0.1), **terms).explanation
    with pytest.raises(ContradictionError, match="fixed_rewards"):
        drmg.certify(log, policy, drmg.TV(0.1), fixed_rewards=True, **terms)
