"""Policies of every type as plain records, and back. Reading checks every index that a kernel could follow.

A program that only loads a policy and acts needs NumPy alone, so whatever brings Numba is imported late.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from drmg.io.archive import array_in, require
from drmg.io.saved_layouts import Record, layout_from, layout_record, names_from
from drmg.kernels.arrays import Floats, indices, starts_of
from drmg.model.errors import DrmgError
from drmg.model.labels import savable_label
from drmg.model.layout import Layout, check_size
from drmg.model.limits import SUM_TOLERANCE
from drmg.model.mixture import MixturePolicy
from drmg.model.network_policy import CLOCK, NetworkPolicy, Scaling
from drmg.model.policy import Policy, TabularPolicy
from drmg.model.replay import ReplayPolicy, Visits
from drmg.model.support import Support
from drmg.model.vectors import JointActions

if TYPE_CHECKING:
    from drmg.planning.linear_policy import LinearPolicy

_ONE = 1 + SUM_TOLERANCE


@dataclass(frozen=True, eq=False)
class LinearWeights:
    """What is saved of a linear policy whose states are not listed. Its features are code, and come with the game."""

    weights: Floats  # (horizon, d, agents)
    equilibrium: str

    def for_game(self, game: Any) -> LinearPolicy:
        from drmg.planning.linear_policy import LinearPolicy

        return LinearPolicy.for_game(game, self.weights, self.equilibrium)


def policy_record(policy: object) -> Record:
    from drmg.model.linear_game import LinearGame
    from drmg.planning.linear_policy import LinearPolicy

    if isinstance(policy, LinearPolicy) and policy.rules.states is not None:
        policy = policy.on(policy.rules.layout)
    if isinstance(policy, LinearPolicy | LinearWeights):
        return {"type": "linear", "weights": policy.weights, "equilibrium": policy.equilibrium}
    if isinstance(policy, TabularPolicy):
        _, _, choice, probability = policy.entries()
        play = {"size": policy.support.size, "choice": choice.astype(np.int32), "probability": probability}
        return {"type": "joint", "layout": layout_record(policy.layout), "partial": policy.partial, **play}
    if isinstance(policy, MixturePolicy):
        return {
            "type": "mixture",
            "layout": layout_record(policy.layout),
            "weights": policy.weights,
            "play": policy.play,
        }
    if isinstance(policy, ReplayPolicy):
        return {
            "type": "replay",
            "layout": layout_record(policy.layout),
            "start": policy.start,
            "first": policy.visits.first,
            "state": policy.visits.state,
            "keep": policy.visits.keep,
            "play": policy.visits.play,
        }
    if isinstance(policy, NetworkPolicy):
        return {
            "type": "network",
            "agents": policy.agents,
            "actions": tuple(tuple(map(savable_label, own)) for own in policy.joint_actions.actions),
            "horizon": policy.horizon,
            "centre": policy.scaling.centre,
            "spread": policy.scaling.spread,
            "layers": [{"weights": weights, "biases": biases} for weights, biases in policy.layers],
            "masked": policy.masked,
        }
    if isinstance(policy, Policy):
        return policy_record(policy.to_policy())
    if isinstance(policy, LinearGame):
        raise DrmgError("a linear game's features are code, which is never saved; its policies and runs can be")
    raise DrmgError(f"save takes a game, a policy or a run, not a {type(policy).__name__}")


def policy_from(record: Record) -> Any:
    readers = {
        "joint": _joint_from,
        "mixture": _mixture_from,
        "replay": _replay_from,
        "linear": _linear_from,
        "network": _network_from,
    }
    require(record["type"] in readers, "the policy's type is unknown")
    return readers[record["type"]](record)


def _joint_from(record: Record) -> TabularPolicy:
    layout = layout_from(record["layout"])
    partial = bool(record["partial"])
    choices = layout.choices
    size = array_in(record, "size", np.int32, choices.shape, 0 if partial else choices > 0, choices)
    starts = starts_of(size)
    require(starts[-1] == len(record["choice"]), "the policy's entries do not fit their sizes")
    choice = array_in(record, "choice", np.int32, (starts[-1],), 0, np.repeat(choices - 1, size.ravel()))
    probability = array_in(record, "probability", float, choice.shape, 0, _ONE)
    _require_ones(np.add.reduceat(probability, starts[:-1][size.ravel() > 0]))
    return TabularPolicy(layout, Support(starts[:-1].reshape(size.shape), size, choice, probability), partial)


def _mixture_from(record: Record) -> MixturePolicy:
    layout = _individuals_from(record)
    weights = array_in(record, "weights", float, (-1,), 0, _ONE)
    shape = layout.horizon, len(weights), len(layout.states), *layout.menus.shape[1:]
    play = array_in(record, "play", float, shape, 0, _ONE)
    _require_ones(weights.sum())
    for step, own in enumerate(play):
        _check_play(own, layout.options[layout.nodes_at(step)])
    return MixturePolicy(layout, weights, play)


def _replay_from(record: Record) -> ReplayPolicy:
    layout = _individuals_from(record)
    start = array_in(record, "start", float, (-1,), 0, _ONE)
    _require_ones(start.sum())
    state = array_in(record, "state", np.int64, (-1,), 0, len(layout.states) - 1)
    first = array_in(record, "first", np.int64, ((len(start) - 1) * layout.horizon + 1,), 0, len(state))
    require(first[0] == 0 and first[-1] == len(state) and (np.diff(first) >= 0).all(), "the visits are out of order")
    step = np.repeat(np.arange(len(first) - 1) % layout.horizon, np.diff(first))
    options = layout.options[layout.nodes(step, state)]
    require(options.all(), "a visit is to a state with no actions")
    play = array_in(record, "play", float, (len(state), *layout.menus.shape[1:]), 0, _ONE)
    _check_play(play, options)
    return ReplayPolicy(layout, Visits(first, state, array_in(record, "keep", float, state.shape, 0, 1), play), start)


def _linear_from(record: Record) -> LinearWeights:
    return LinearWeights(array_in(record, "weights", float, (-1, -1, -1)), str(record["equilibrium"]))


def _network_from(record: Record) -> NetworkPolicy:
    agents, actions = names_from(record)
    joint_actions = JointActions(actions)
    centre = array_in(record, "centre", float, (-1,))
    spread = array_in(record, "spread", float, centre.shape, np.finfo(float).tiny)
    layers = []
    width = len(centre) + CLOCK
    for layer in record["layers"]:
        weights = array_in(layer, "weights", np.float32, (width, -1))
        width = weights.shape[1]
        layers.append((weights, array_in(layer, "biases", np.float32, (width,))))
    require(bool(layers) and width == joint_actions.count, "the network does not fit the actions")
    scaling = Scaling(centre, spread, check_size(record["horizon"], 1, len(agents)))
    return NetworkPolicy(agents, joint_actions, scaling, tuple(layers), bool(record["masked"]))


def _individuals_from(record: Record) -> Layout:
    if "layout" in record:
        return layout_from(record["layout"]).with_individuals()
    # Format 1 holds the states as a layout for one agent, and each real agent's legal actions as a padded array.
    frame = layout_from(record["frame"])
    (agents, actions) = names_from(record)
    require(frame.actions == ((0,),) and "population" not in record["frame"], "the policy's frame has actions")
    playing = frame.options > 0
    most = np.array([len(own) for own in actions])
    options = array_in(record, "options", np.int64, (len(playing), len(agents)), playing, playing * most)
    menus = array_in(record, "menus", np.int64, (*options.shape, options.max()), 0, most[:, None] - 1)
    unused = np.arange(1, options.max()) >= options[..., None]
    require(((np.diff(menus) > 0) | unused).all(), "legal actions are out of order")
    legal = indices(menus[np.arange(options.max()) < options[..., None]])
    return Layout(frame.horizon, frame.layers, frame.states, agents, actions, frame.terminal, options, legal)


def _check_play(play: Any, options: Any) -> None:
    """`play` ends in the axes of `options`, and then one for an agent's legal actions."""
    offered = np.arange(play.shape[-1]) < options[..., None]
    _require_ones(np.where(options > 0, (play * offered).sum(axis=-1), 1.0))


def _require_ones(sums: Any) -> None:
    require((np.abs(sums - 1) <= SUM_TOLERANCE).all(), "the policy's probabilities do not sum to 1")
