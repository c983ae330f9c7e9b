"""Games and policies as plain records, and back. Reading checks every index that a kernel could follow."""

from typing import Any

import numpy as np

from drmg.io.archive import array_in, require
from drmg.kernels.arrays import starts_of
from drmg.model.count_game import MOST_INDIVIDUALS, CountGame
from drmg.model.count_layout import CountLayout
from drmg.model.errors import DrmgError
from drmg.model.game import SUM_TOLERANCE, MarkovGame
from drmg.model.layout import Layout, check_size
from drmg.model.linear_game import LinearGame
from drmg.model.policy import Policy
from drmg.model.support import Support
from drmg.planning.linear_policy import LinearPolicy

Record = dict[str, Any]


def layout_record(layout: Layout) -> Record:
    return {name: getattr(layout, name) for name in layout.__dataclass_fields__}


def layout_from(record: Record) -> Layout:
    states, agents, actions, layers = (record[name] for name in ("states", "agents", "actions", "layers"))
    require(isinstance(states, range | tuple | list), "the states are not listed")
    require(isinstance(agents, tuple) and all(isinstance(agent, str) for agent in agents), "an agent has no name")
    require(isinstance(actions, tuple) and len(actions) == len(agents), "the actions do not fit the agents")
    require(all(isinstance(own, tuple) and len(set(own)) == len(own) > 0 for own in actions), "actions repeat")
    horizon = check_size(record["horizon"], len(states), len(agents))
    require(type(layers) is int and layers in (1, horizon), "the layers do not fit the horizon")
    terminal, most = array_in(record, "terminal", bool, (len(states),)), np.array([len(own) for own in actions])
    if not isinstance(states, range):
        require(len(set(zip(states, terminal.tolist(), strict=True))) == len(states), "states repeat")
    options = array_in(record, "options", np.int64, (len(states) * layers, len(agents)), 0, most)
    require(not options[np.repeat(terminal, layers)].any(), "a terminal state has actions")
    ends = np.repeat(np.tile(most - 1, len(options)), options.ravel())
    legal = array_in(record, "legal", np.int32, ends.shape, 0, ends)
    require(_rise_within(legal, options), "legal actions are out of order")
    if "population" not in record:
        return Layout(horizon, layers, states, agents, actions, terminal, options, legal)
    population = record["population"]
    require(isinstance(population, tuple) and len(population) == len(agents), "the population does not fit the types")
    require(all(type(size) is int and size > 0 for size in population), "a type has no agents")
    require(max(population) > 1 and sum(population) <= MOST_INDIVIDUALS, "there are too few or too many agents")
    require((options[~np.repeat(terminal, layers)] == most).all(), "a game over counts lacks an action")
    return CountLayout(horizon, layers, states, agents, actions, terminal, options, legal, population)


def game_record(game: MarkovGame) -> Record:
    return {**{name: getattr(game, name) for name in game.__dataclass_fields__}, "layout": layout_record(game.layout)}


def game_from(record: Record) -> MarkovGame:
    layout = layout_from(record["layout"])
    require(isinstance(record["name"], str) and isinstance(record["inferred_terminal"], tuple), "its name is lost")
    return (CountGame if isinstance(layout, CountLayout) else MarkovGame).from_rows(
        layout,
        array_in(record, "outcome_start", np.int64, (-1,)),
        array_in(record, "next_state", np.int32, (-1,)),
        array_in(record, "probability", float, (-1,), 0, 1 + SUM_TOLERANCE),
        array_in(record, "reward", float, (-1, -1)),
        initial=array_in(record, "initial", float, (-1,), 0, 1 + SUM_TOLERANCE),
        **{name: record[name] for name in ("discount", "name", "inferred_terminal")},
    )


def policy_record(policy: object) -> Record:
    if isinstance(policy, LinearGame) or (isinstance(policy, LinearPolicy) and policy.rules.states is None):
        raise DrmgError(
            "a linear game's features are code, which is never saved. Keep policy.weights, an array, and make the "
            "policy again with drmg.LinearPolicy.for_game(game, weights)"
        )
    if isinstance(policy, LinearPolicy):
        policy = policy.on(policy.rules.layout)
    if not isinstance(policy, Policy):
        raise DrmgError(f"save takes a game, a policy or a run, not a {type(policy).__name__}")
    entries = policy.entries()
    play = {"size": policy.support.size, "choice": entries.choice.astype(np.int32), "probability": entries.probability}
    return {"type": "joint", "layout": layout_record(policy.layout), "partial": policy.partial, **play}


def policy_from(record: Record) -> Policy:
    require(record["type"] == "joint", "the policy's type is unknown")
    layout, partial = layout_from(record["layout"]), bool(record["partial"])
    choices = layout.choices
    size = array_in(record, "size", np.int32, choices.shape, 0 if partial else choices > 0, choices)
    starts = starts_of(size)
    require(starts[-1] == len(record["choice"]), "the policy's entries do not fit their sizes")
    choice = array_in(record, "choice", np.int32, (starts[-1],), 0, np.repeat(choices - 1, size.ravel()))
    probability = array_in(record, "probability", float, choice.shape, 0, 1 + SUM_TOLERANCE)
    sums = np.add.reduceat(probability, starts[:-1][size.ravel() > 0])
    require((np.abs(sums - 1) <= SUM_TOLERANCE).all(), "the policy's probabilities do not sum to 1")
    return Policy(layout, Support(starts[:-1].reshape(size.shape), size, choice, probability), partial)


def _rise_within(values: Any, sizes: Any) -> bool:
    """Whether each of some consecutive runs rises strictly."""
    rising = np.ones(len(values) + 1, bool)
    rising[1:-1] = values[1:] > values[:-1]
    rising[starts_of(sizes)] = True
    return bool(rising.all())
