"""`certify` on a simulator."""

import drmg


def test_a_state_met_only_at_the_horizon_may_have_actions_of_its_own():
    def actions(state):
        return [["wait"] if state == "jam" else ["go"]]

    aisle = drmg.Simulator.from_function(
        lambda state, joint, rng: ("jam", 1.0), initial="clear", actions=actions, horizon=1, reward_range=(0, 1)
    )
    policy = drmg.Policy.from_mapping({(0, "clear"): ("go",), (0, "jam"): ("wait",)}, agents=["0"], horizon=1)
    assert 0.9 < drmg.certify(aisle, policy, drmg.KL(0), episodes=200).values[0] <= 1
