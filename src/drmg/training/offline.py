"""`drmg.learn_offline`: a policy and its certificate from a log alone."""

from typing import Any

import numpy as np
import pandas as pd

from drmg.certificate.empirical_game import certifiable
from drmg.certificate.facts import Facts, shares_counts
from drmg.certificate.logged import Table, as_frame, examine
from drmg.certificate.statement import certificate_for
from drmg.io.columns import naming_source
from drmg.io.log_layout import layout_of, listed_labels, menus_of
from drmg.io.log_table import log_from_table
from drmg.training.catalogue import find_algorithm
from drmg.training.history import proved_figures
from drmg.training.run import Run
from drmg.uncertainty.ball import Ball


def learn_offline(
    log: Table,
    ball: Ball,
    *,
    horizon: int,
    reward_range: Any,
    actions: Any = None,
    algorithm: str = "certified",
    equilibrium: str = "cce",
    discount: float = 1.0,
    confidence: float = 0.95,
    min_probability: float | None = None,
    states: int | None = None,
    fixed_rewards: bool = False,
    noisy_rewards: bool = False,
    stationary: bool | None = True,
    **settings: Any,
) -> Run:
    """Learn a robust equilibrium from a log of past play, given as a DataFrame or a path.

    reward_range: (lowest, highest) that any step could pay, or one such pair an agent.
    actions: each agent's legal actions, by name or in order: a list, or a mapping from states to lists.
        Without it, the certificate covers only deviations to logged actions.
    algorithm: "certified", "p2m2po" or "rtz-vi-lcb". Each gets a certificate, which holds for any policy.
    stationary: whether steps share counts. The log is tested against that, and against a state that is not Markov.
    min_probability, states, fixed_rewards, noisy_rewards: facts that you can declare, as in `drmg.learn`.
    """
    chosen = find_algorithm(algorithm, "offline", certifiable(ball))
    chosen.check_options(settings)
    facts, frame = Facts(confidence, min_probability, states, fixed_rewards, noisy_rewards), as_frame(log)
    with naming_source(frame):
        steps = log_from_table(
            frame, horizon, shared=shares_counts(stationary), listed=listed_labels([actions, states])
        )
        layout = layout_of(steps, menus_of(steps, actions), stationary=shares_counts(stationary))
        logged = examine(
            steps, layout, ball, equilibrium, facts, reward_range, discount, actions_declared=actions is not None
        )
        empirical = logged.empirical
        policy = empirical.to_hand_over(chosen.load()(logged, **settings))
        certificate = certificate_for(empirical, empirical.filled_in(policy))
    spent = {"episodes": steps.episodes, "samples": len(steps.step)}
    figures = proved_figures(layout.agents, certificate.gap, certificate.values)
    ranges = np.asarray(reward_range, float).tolist()
    given = {"horizon": steps.horizon, "reward_range": ranges, "discount": discount, "stationary": stationary}
    return Run(
        policy,
        certificate,
        pd.DataFrame([spent | figures]),
        steps.episodes,
        len(steps.step),
        chosen.name,
        ball,
        certificate.equilibrium,
        "budget",
        given | vars(facts) | settings,
    )
