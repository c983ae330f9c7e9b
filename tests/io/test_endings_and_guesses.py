"""Columns that end episodes, columns that name no agent, and what a reader of tables has to guess."""

import warnings

import numpy as np
import pandas as pd
import pytest
from cases import one_agent_table

import drmg
from drmg import DrmgError, MarkovGame
from drmg.model.errors import ContradictionError, DrmgWarning

# Selling pays 5 and ends the episode, although its next state is one where play can go on.
SHOP = one_agent_table(("open", "wait", "open", 1, 1), ("open", "sell", "open", 1, 5))
# Each step ends the episode half the time.
LOG = pd.DataFrame(
    [(k, step, "open", "sell", 0.3, "open") for k in range(800) for step in range([1, 1, 2, 3][k % 4])],
    columns=["episode", "step", "state", "action", "reward", "next_state"],
)
LAST = ~LOG["episode"].duplicated(keep="last") & ((LOG["episode"] % 8) != 7)


def value_of(frame, **settings):
    return drmg.solve(MarkovGame.from_table(frame, horizon=4, **settings), drmg.TV(0)).values[0]


def guarantee_of(log, horizon=3):
    return drmg.learn_offline(log, drmg.TV(0), horizon=horizon, reward_range=(0, 0.3)).certificate.values[0]


@pytest.mark.parametrize("name", ["terminated", "Terminated", "done", "isDone", "is_done", "game_over", "episode_end"])
@pytest.mark.parametrize("marks", [[False, True], [0, 1], [0.0, 1.0], ["no", "YES"], ["FALSE", "true"]])
def test_an_ending_stops_play(name, marks):
    assert value_of(SHOP.assign(**{name: marks})) == 8


@pytest.mark.parametrize("marks", [[None, True], [np.nan, 1], [None, "yes"]])
def test_an_ending_column_may_be_blank_where_play_goes_on(marks):
    assert value_of(SHOP.assign(done=marks)) == 8


@pytest.mark.parametrize("marks", [["N", "Y"], [None, "x"], [0, 2]])
def test_an_ending_column_that_cannot_be_read_is_not_ignored(marks):
    with pytest.raises(DrmgError, match="'done'"):
        value_of(SHOP.assign(done=marks))
    with pytest.raises(DrmgError, match="'done'"):
        guarantee_of(LOG.assign(done=[marks[last] for last in LAST.tolist()]))


@pytest.mark.parametrize("name", ["terminal", "absorbing", "over_budget", "week_end", "finished_goods"])
def test_a_column_that_may_mean_something_else_is_asked_about(name):
    with pytest.raises(DrmgError, match=f"'{name}' may mark endings"):
        value_of(SHOP.assign(**{name: [False, True]}))


def test_other_columns_end_nothing():
    assert value_of(SHOP.assign(promoted=[False, True], weekend=[0, 1], end=["May", "June"])) == 20


def test_an_empty_next_state_is_an_ending_only_where_marked():
    frame = SHOP.assign(next_state=["open", None])
    assert value_of(frame.assign(done=[False, True])) == 8
    with pytest.raises(DrmgError, match="row 1: next_state is empty"):
        value_of(frame.assign(done=[True, False]))


def test_a_state_that_is_only_entered_by_ending_is_terminal():
    frame = one_agent_table((0, 0, 1, 1, 2), (1, 0, 2, 1, 3), (2, 0, 2, 1, 9), done=[False, True, True])
    game = MarkovGame.from_table(frame, horizon=9)
    assert game.terminal == (2,)
    assert drmg.solve(game, drmg.TV(0)).values[0] == 5


def test_a_state_where_play_goes_on_from_another_start_is_not_terminal():
    frame = one_agent_table(("a", 0, "c", 1, 1), ("b", 0, "c", 1, 1), ("c", 0, "c", 1, 5), done=[1, 0, 0])
    game = MarkovGame.from_table(frame, horizon=2, initial="a")
    assert [drmg.solve(game.starting_from(start), drmg.TV(0)).values[0] for start in "ab"] == [1, 6]


def test_a_blank_in_terminated_is_named():
    with pytest.raises(DrmgError, match="row 0: terminated is empty or NaN, but must be true or false"):
        value_of(SHOP.assign(terminated=[None, True]))


@pytest.mark.parametrize("name", ["done", "is_terminal", "stop"])
def test_a_logs_ending_under_another_name_is_refused(name):
    with pytest.raises(DrmgError, match=f"'{name}' may mark endings"):
        guarantee_of(LOG.assign(**{name: LAST}))


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.assign(action_prob=0.5, action_logp=-0.7, action_dist_inputs="[0, 0]", reward_to_go=1.0),
        lambda log: log.astype({"reward": np.float32}),
        lambda log: log.assign(next_state=log["next_state"].mask(LAST)),
        lambda log: log.rename(columns={"terminated": "terminateds"}),
        lambda log: log.assign(truncated=False),
    ],
)
def test_a_log_as_loggers_write_it_gives_the_same_guarantee(change):
    clean = LOG.assign(terminated=LAST)
    assert 0.3 < guarantee_of(clean) <= 0.3 * (1 + 0.5 + 0.25)
    assert guarantee_of(change(clean)) == pytest.approx(guarantee_of(clean))


def test_a_reward_outside_the_range_by_more_than_rounding_is_refused():
    with pytest.raises(ContradictionError, match="reward_range"):
        guarantee_of(LOG.assign(reward=0.3001))


def test_an_agent_may_be_named_like_a_loggers_column():
    frame = SHOP.rename(columns={"action": "action_a", "reward": "reward_a"}).assign(action_mask=0, reward_mask=1)
    assert MarkovGame.from_table(frame, horizon=1).agents == ("a", "mask")


ROUTE = one_agent_table(("depot", "go", "market", 1, 1), ("market", "go", "home", 1, 1))


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (ROUTE, {"terminal": ["home"]}, "starts in 'depot'"),
        (ROUTE, {"initial": "depot"}, "Taken as terminal.*'home'"),
        (ROUTE.assign(next_state=["markte", "home"]), {"initial": "depot"}, "'markte' a misspelling of 'market'"),
        (ROUTE, {"initial": "market", "terminal": ["home"]}, "Nothing leads to 'depot'"),
    ],
)
def test_a_guess_is_told_from_the_users_line(frame, settings, message):
    with pytest.warns(DrmgWarning, match=message) as caught:
        MarkovGame.from_table(frame, horizon=2, **settings)
    assert [warning.filename for warning in caught] == [__file__]


def test_nothing_is_said_where_nothing_is_guessed():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        MarkovGame.from_table(ROUTE, horizon=2, initial="depot", terminal=["home"])
        MarkovGame.from_table(ROUTE.assign(done=[False, True]), horizon=2, initial="depot")
        MarkovGame.from_table(SHOP, horizon=2)


def test_listing_the_terminal_states_turns_a_typo_into_an_error():
    with pytest.raises(DrmgError, match=r"'markte'.*is not listed under terminal="):
        MarkovGame.from_table(ROUTE.assign(next_state=["markte", "home"]), horizon=2, terminal=["home"])


def test_uniform_play_in_a_partial_policys_gaps_is_told():
    game = MarkovGame.from_table(pd.concat([SHOP, SHOP.assign(state="shut")]), horizon=1, initial="shut")
    frame = pd.DataFrame({"state": ["open", "closed"], "action": "sell", "partial": True})
    with pytest.warns(DrmgWarning, match="in 'shut', so it is taken to play uniformly.*'closed'"):
        assert drmg.evaluate(game, drmg.Policy.from_table(frame, horizon=1), drmg.TV(0)).values[0] == 3
