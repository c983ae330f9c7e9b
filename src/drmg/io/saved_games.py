"""Games as plain records, and back. Reading checks every index that a kernel could follow."""

from dataclasses import replace

import numpy as np

from drmg.io.archive import array_in, require
from drmg.io.saved_layouts import Record, layout_from, layout_record, savable_labels
from drmg.model.count_game import CountGame
from drmg.model.count_layout import CountLayout
from drmg.model.game import MarkovGame
from drmg.model.intervals import Intervals
from drmg.model.limits import LARGEST_REWARD, SUM_TOLERANCE
from drmg.model.moved_mass import Transitions


def game_record(game: MarkovGame) -> Record:
    return {
        "layout": layout_record(game.layout),
        "outcome_start": game.outcome_start,
        "next_state": game.next_state,
        "probability": game.probability,
        "reward": game.reward,
        "initial": game.initial,
        "discount": game.discount,
        "name": game.name,
        "inferred_terminal": savable_labels(game.inferred_terminal),
        "fixed_rewards": game.fixed_rewards,
        "estimated_from": game.estimated_from,
        "draws": game.draws,
        **({} if game.intervals is None else {"intervals": game.intervals._asdict()}),
        **({} if game.arrival_rewards is None else {"arrival_rewards": game.arrival_rewards}),
        "impossible": {
            "row": game.impossible.row,
            "next_state": game.impossible.next_state,
            "reward": game.impossible.reward,
        },
    }


def game_from(record: Record) -> MarkovGame:
    """Format 1 does not say what moved mass earns, so its games are read as a table would be."""
    layout = layout_from(record["layout"])
    require(isinstance(record["name"], str) and isinstance(record["inferred_terminal"], tuple), "its name is lost")
    draws = None if record.get("draws") is None else array_in(record, "draws", np.int64, (layout.row_count,), 0)
    game = (CountGame if isinstance(layout, CountLayout) else MarkovGame).from_rows(
        layout,
        array_in(record, "outcome_start", np.int64, (-1,)),
        array_in(record, "next_state", np.int32, (-1,)),
        array_in(record, "probability", float, (-1,), 0, 1 + SUM_TOLERANCE),
        array_in(record, "reward", float, (-1, -1)),
        initial=array_in(record, "initial", float, (-1,), 0, 1 + SUM_TOLERANCE),
        **{name: record[name] for name in ("discount", "name", "inferred_terminal")},
        fixed_rewards=record.get("fixed_rewards"),
        estimated_from=str(record.get("estimated_from", "")),
        draws=draws,
    )
    if "intervals" in record:
        game = replace(game, intervals=_intervals_from(record["intervals"], game))
    if "arrival_rewards" in record:
        shape = len(layout.states), len(layout.agents)
        paid = array_in(record, "arrival_rewards", float, shape, -LARGEST_REWARD, LARGEST_REWARD)
        game = replace(game, arrival_rewards=paid)
    if "impossible" not in record:
        return game
    saved = record["impossible"]
    row = array_in(saved, "row", np.int64, (-1,), 0, layout.row_count - 1)
    next_state = array_in(saved, "next_state", np.int32, row.shape, 0, len(layout.states) - 1)
    reward = array_in(saved, "reward", float, (len(row), len(layout.owner)), -LARGEST_REWARD, LARGEST_REWARD)
    return replace(game, impossible=Transitions(row, next_state, reward))


def _intervals_from(saved: Record, game: MarkovGame) -> Intervals | None:
    lower, probability, upper = (array_in(saved, name, float, (-1,)) for name in ("lower", "probability", "upper"))
    starts = array_in(saved, "start", np.int64, (-1,))
    outcomes = array_in(saved, "next_state", np.int32, (-1,)), probability, array_in(saved, "reward", float, (-1, -1))
    return MarkovGame.from_rows(game.layout, starts, *outcomes, initial=game.initial, bounds=(lower, upper)).intervals
