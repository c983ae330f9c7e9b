"""A bonus of your own for f-MORNAVI: drmg.learn(game, ball, algorithm="mornavi", bonus=variance_bonus)."""

import numpy as np


def variance_bonus(rows):
    """The standard error of each row's value, plus a term that keeps rarely tried rows attractive."""
    logarithm = np.log(1 + rows.visits)
    standard_error = np.sqrt(rows.variance * logarithm / rows.visits)
    still_to_earn = rows.reward_span * (rows.horizon - rows.step)
    return standard_error + still_to_earn / rows.visits
