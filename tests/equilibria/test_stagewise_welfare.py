import numpy as np
import pandas as pd
import pytest

import drmg


def test_the_highest_total_at_each_stage_is_not_the_highest_over_the_game():
    """A guest may stay out, for 1 each, or come in. The host earns 3 whether she then shares or keeps.

    Keeping pays the cook in place of the guest, and has the stage's highest total. So the guest stays out.
    """
    rows = [
        ("door", "out", "wait", "wait", "end", 1, 1, 1, 0),
        ("door", "in", "wait", "wait", "table", 1, 0, 0, 0),
        ("table", "wait", "share", "wait", "end", 1, 3, 3, 0),
        ("table", "wait", "keep", "wait", "end", 1, 0, 3, 4),
    ]
    agents = ["guest", "host", "cook"]
    actions = [f"action_{agent}" for agent in agents]
    rewards = [f"reward_{agent}" for agent in agents]
    table = pd.DataFrame(rows, columns=["state", *actions, "next_state", "probability", *rewards])
    game = drmg.MarkovGame.from_table(table, horizon=2)
    ball = drmg.TV(0)
    assert np.sum(drmg.solve(game, ball).values) == pytest.approx(2)

    sharing = drmg.Policy.from_table(table.loc[[1, 2], ["state", *actions]], game)
    check = drmg.evaluate(game, sharing, ball)
    assert check.gap == pytest.approx(0)
    assert np.sum(check.values) == pytest.approx(6)
