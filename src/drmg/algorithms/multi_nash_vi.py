"""Multi-Nash-VI (Liu, Yu, Bai, Jin): the non-robust baseline."""

import math
from typing import ClassVar

import numpy as np

from drmg.algorithms.mornavi import Mornavi
from drmg.kernels.arrays import Floats
from drmg.model.layout import Layout
from drmg.planning.valuation import BONUS_TERMS, PER_ROOT_VISIT
from drmg.uncertainty.ball import Ball


class MultiNashVI(Mornavi):
    """f-MORNAVI's loop at radius 0, with the bonus c √(S H² ι / N). The ball serves only to judge the result."""

    default_constants: ClassVar[dict[str, float]] = {"c": 1.0}

    def _planning_ball(self) -> Ball:
        return self.task.ball.with_radius(0.0)

    def _bonus(self, layout: Layout, span: Floats, logarithm: float) -> Floats:
        bonus = np.zeros((len(span), BONUS_TERMS))
        bonus[:, PER_ROOT_VISIT] = (
            span * self._constants["c"] * layout.horizon * math.sqrt(len(layout.states) * logarithm)
        )
        return bonus
