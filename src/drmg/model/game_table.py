"""A game as a table with one row a transition."""

from typing import Any

import numpy as np
import pandas as pd

from drmg.kernels.arrays import Ints
from drmg.model import limits
from drmg.model.coded import game_from_row_numbers, layout_from_codes, refuse_missing_rows
from drmg.model.columns import Columns, agent_columns, label_column, naming_source
from drmg.model.count_layout import CountLayout
from drmg.model.errors import DrmgError
from drmg.model.game import MarkovGame
from drmg.model.layout import Layout, check_size
from drmg.model.rounding import table_probabilities


def game_from_table(frame: pd.DataFrame, horizon: int | None, initial: Any, **settings: Any) -> MarkovGame:
    with naming_source(frame):
        columns = Columns(frame, "game table")
        if "idoutcome" in columns and len(models := columns.labels("idoutcome")[0].labels) > 1:
            raise DrmgError(
                f"the idoutcome column shows that the table holds several models ({len(models):,}), "
                "and a game is one. Keep the rows of one idoutcome, or average the models"
            )
        columns.require("state", "next_state", "probability")
        agents = columns.agents()
        limits.refuse_past(limits.MOST_TRANSITIONS, len(columns.frame), "the transitions")
        state, following = columns.labels("state", "next_state")
        step, horizon = steps_and_horizon(columns, horizon)
        layout, row = layout_from_codes(state, agents, columns.actions(), horizon, step)
        refuse_missing_rows(layout, row)
        if (
            "terminated" in columns
            and (goes_on := columns.flags("terminated") & ~layout.terminal[following.codes]).any()
        ):
            columns.refuse("terminated", goes_on, "false, as the next state has rows and a terminal state has none")
        rewards = columns.rewards()
        probability = table_probabilities(columns, row, [following.codes, *rewards], layout.describe_row)
        return game_from_row_numbers(
            layout,
            row,
            following.codes,
            probability,
            rewards,
            initial=state.labels[state.codes[0]] if initial is None else initial,
            inferred_terminal=tuple(state.labels[position] for position in np.flatnonzero(layout.terminal).tolist()),
            **settings,
        )


def steps_and_horizon(columns: Columns, horizon: int | None) -> tuple[Ints | None, int]:
    """The step column if there is one, and the horizon, which by default is one past the last step."""
    if "step" not in columns:
        if horizon is None:
            raise DrmgError(
                f"the {columns.kind} has no step column, so it needs a horizon: the number of decisions in an episode"
            )
        return None, horizon
    step = columns.whole_numbers("step", limits.MOST_STEPS)
    if step.min() > 0:
        raise DrmgError(f"the {columns.kind}'s first step is {step.min()}, but steps count from 0")
    horizon = check_size(int(step.max()) + 1 if horizon is None else horizon, 1, 1)
    if step.max() >= horizon:
        columns.refuse("step", step >= horizon, f"below the horizon, {horizon}")
    return step, horizon


def action_columns(layout: Layout, nodes: Ints, choices: Ints) -> dict[str, Any]:
    """The agents' action columns for some nodes' rows number `choices`."""
    if isinstance(layout, CountLayout):
        return layout.count_columns(choices)
    parts = agent_columns("action", layout.agents), layout.actions, layout.action_positions(nodes, choices).T
    return {header: label_column(labels, codes) for header, labels, codes in zip(*parts, strict=True)}


def game_to_table(game: MarkovGame) -> pd.DataFrame:
    layout = game.layout
    if isinstance(layout, CountLayout):
        raise DrmgError("a game table has one column an agent, so it cannot hold counts; use by_joint_action() first")
    row = np.repeat(np.arange(layout.row_count), np.diff(game.outcome_start))
    # A table's default start is its first row's state.
    first = game.outcome_start[layout.row_start[layout.nodes(0, game.initial.argmax())]]
    order = np.roll(np.arange(len(row)), -first)
    # TV can move mass to a terminal state that nothing leads to, so a line of probability 0 keeps each.
    unlisted = np.flatnonzero(layout.terminal & (np.bincount(game.next_state, minlength=len(game.states)) == 0))
    following = np.concatenate([game.next_state[order], unlisted])
    probability = np.concatenate([game.probability[order], np.zeros(len(unlisted))])
    order = np.concatenate([order, np.full(len(unlisted), order[-1])])
    nodes = np.repeat(np.arange(len(layout.options)), np.diff(layout.row_start))[row[order]]
    state, step = np.divmod(nodes, layout.layers)
    both = label_column(layout.states, np.concatenate([state, following]))
    table = {
        **({"step": step} if layout.layers > 1 else {}),
        "state": both[: len(state)],
        **action_columns(layout, nodes, row[order] - layout.row_start[nodes]),
        "next_state": both[len(state) :],
        "probability": probability,
        **dict(zip(agent_columns("reward", layout.agents), game.reward[order].T, strict=True)),
    }
    return pd.DataFrame(table, copy=False)
