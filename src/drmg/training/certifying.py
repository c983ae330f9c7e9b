"""`drmg.certify`: what a log, or fresh play, says about anyone's policy."""

import os
from dataclasses import replace
from typing import Any

import pandas as pd

from drmg.certificate.certifying import certify_log
from drmg.certificate.empirical_game import certifiable
from drmg.certificate.facts import Facts
from drmg.certificate.logged import Question, Table, as_frame
from drmg.certificate.standing import FRESH_PLAY, HELD_OUT, PLAYED, UNKNOWN
from drmg.certificate.statement import Certificate
from drmg.io.columns import naming_source
from drmg.model.advice import NO_RANGE, what_takes
from drmg.model.environment import Environment, usual_length
from drmg.model.errors import Argument, DrmgError, flag, whole_number
from drmg.model.labels import Label
from drmg.model.layout import Legal
from drmg.model.simulator import Simulator
from drmg.training.live_play import play_live
from drmg.uncertainty.ball import Ball

_EPISODES = 1000


def certify(
    log: Table | Simulator | Environment,
    policy: Any,
    ball: Ball,
    *,
    horizon: int | None = None,
    reward_range: Any = None,
    held_out: bool = False,
    on_policy: bool = False,
    episodes: int | None = None,
    seed: int = 0,
    actions: Any = None,
    initial: Any = None,
    equilibrium: str = "cce",
    discount: float | None = None,
    confidence: float = 0.95,
    min_probability: float | None = None,
    states: Any = None,
    fixed_rewards: bool = False,
    noisy_rewards: bool = False,
    return_range: Any = None,
    stationary: bool | None = None,
) -> Certificate:
    """Estimate and bound a policy's robust values and gap, from a log or from fresh play.

    log: a DataFrame or a path, with `horizon` and `reward_range`. Or a simulator or live environment, in which the
        policy then plays `episodes` new episodes (1,000).
    policy: a Policy, a policy table or its path, or an (H, S, A1..Am) array. It may use states and actions that the
        log lacks. Where it is silent, the bounds cover any play.
    held_out: the policy was chosen without this log. Whole episodes then bound its values, with far less data.
    on_policy: that, and it played the log.
    seed: for fresh play, and for the order or replay of a log's episodes. Choose it before you see a result.

    The other arguments are those of `learn_offline`.

    >>> import drmg
    >>> game = drmg.load_game("fishery")
    >>> policy = drmg.solve(game, drmg.KL(0.01)).policy
    >>> log = drmg.play(game, policy, episodes=2000)
    >>> proof = drmg.certify(log, policy, drmg.KL(0.01), horizon=8, reward_range=(0, 1), on_policy=True)
    >>> bool((proof.values <= drmg.evaluate(game, policy, drmg.KL(0.01)).values).all())
    True
    """
    facts = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards, return_range)
    certifiable(ball)
    seed = whole_number("seed", seed)
    standing = PLAYED if flag("on_policy", on_policy) else HELD_OUT if flag("held_out", held_out) else UNKNOWN
    if isinstance(log, Simulator | Environment):
        _refuse_given(horizon=horizon, discount=discount, actions=actions, initial=initial)
        reward_range = _range_of(log) if reward_range is None else reward_range
        discount = getattr(log, "discount", 1.0)
        stationary = not getattr(log, "changes_with_step", False) if stationary is None else stationary
        horizon = log.horizon
    elif not isinstance(log, pd.DataFrame | str | os.PathLike):
        raise DrmgError(
            f"certify takes a log, a simulator or a live environment, not a {type(log).__name__}; ",
            "drmg.evaluate judges a policy exactly in a known game" if hasattr(log, "layout") else what_takes(log),
        )
    elif horizon is None or reward_range is None:
        raise DrmgError(
            "a log needs ", Argument("horizon"), ", and ", Argument("reward_range"), " for what any step could pay"
        )
    elif episodes is not None:
        raise DrmgError(Argument.bare("episodes"), " is for fresh play, and a log is read whole")

    discount = 1.0 if discount is None else discount
    question = Question(ball, facts, horizon, reward_range, actions, initial, equilibrium, discount, stationary, states)
    policy = question.policy_from(policy)
    if isinstance(log, Simulator | Environment):
        frame, legal = _played(
            log, policy, whole_number("episodes", _EPISODES if episodes is None else episodes, 1), seed
        )
        question = replace(question, actions=legal)
        standing = FRESH_PLAY
    else:
        frame = as_frame(log)
    with naming_source(frame):
        steps = question.log_from(frame, policy)
    return certify_log(steps, policy, question, standing, seed)


def _refuse_given(**arguments: object) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise DrmgError("a simulator or environment sets its own ", Argument.bare(name), ", so leave that out")


def _range_of(game: Simulator | Environment) -> Any:
    if not isinstance(game, Simulator):
        return game.reward_range
    if game.reward_range is None:
        raise DrmgError(NO_RANGE)
    return game.reward_range.T


def _played(game: Simulator | Environment, policy: Any, episodes: int, seed: int) -> tuple[pd.DataFrame, Any]:
    """A log of fresh play, and the legal actions as `actions=` takes them."""
    menus: dict[Label, Legal] = {}
    frame = play_live(game, policy, episodes, seed, usual_length(game.horizon, getattr(game, "discount", 1.0)), menus)
    if all(list(map(tuple, menu)) == list(map(tuple, game.actions)) for menu in menus.values()):
        return frame, game.actions
    # Where an episode ended, nobody saw which actions are legal, so any may be.
    menus = dict.fromkeys(frame["next_state"][~frame["terminated"]], game.actions) | menus
    return frame, [{state: menu[agent] for state, menu in menus.items()} for agent in range(len(game.agents))]
