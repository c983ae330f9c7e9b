"""`drmg.calibrate`: a model beside a log of the real system."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from drmg.calibration.correction import Correction
from drmg.calibration.distances import TOTAL_VARIATION, Distance, distance_of
from drmg.calibration.findings import findings, row_table
from drmg.calibration.models import Model, model_of
from drmg.calibration.placing import Placed, Steps, fair_steps, placed_in
from drmg.calibration.proving import proved_distance
from drmg.certificate.logged import Table, as_frame
from drmg.certificate.statement import rounded_down
from drmg.io.columns import naming_source
from drmg.io.log_table import Log, log_from_table
from drmg.kernels.arrays import Floats, floats
from drmg.model.environment import usual_length
from drmg.model.errors import Argument, DrmgError, real_number
from drmg.model.game import MarkovGame
from drmg.model.labels import agent_order, value_written_as
from drmg.model.policy import Policy
from drmg.model.simulator import Simulator
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.radii import RadiusTable
from drmg.uncertainty.tv import TV

# The posterior draws behind an estimated distance. A long log's are averaged over so many rows that fewer do.
_DRAWS = 100
# Fewer impossible steps than this say nothing of how the states are written.
_FEWEST_SWAPPED = 5
_FEWEST_DRAWS = 20
_MOST_DRAWN_ENTRIES = 2_000_000
# Even a row that is drawn as exact lies about this far off.
_FAINT = 0.002
# The ball covers this many standard deviations of doubt.
_DEVIATIONS = 0.5


class Calibration:
    """How far a model is from a real system, and a better one. Print it for the findings in words.

    radius: the typical distance from a modelled row to the real one, as the mean over the logged steps. It is an
        estimate, with the sampling noise taken out, and `interval` is its likely range.
    at_least: what the log proves that mean to be at least, with probability `confidence`.
    rows: where the model is wrong, with the rows that matter most first.
    game: the corrected model.
    ball: the doubt that remains about each of its rows.
    notes: what the log shows that the model calls impossible, and other findings.
    """

    def __init__(self, model: Model, log: Log, ball: type[Ball] | Ball, confidence: float) -> None:
        self.model = model.game
        self.confidence = confidence
        # With no horizon, long play counts as the usual episodes that it would fill.
        self.episodes = max(log.episodes, len(log.step) // usual_length(log.horizon, model.game.discount))
        self.logged_agents = log.agents
        order = agent_order(model.game.agents, log.agents)
        log = log.of_agents(order)
        self.logged_rewards = np.array([log.rewards.min(axis=0), log.rewards.max(axis=0)])
        self._distance = distance_of(ball)
        self.distance = self._distance.ball.__name__
        self._keeps_support = not (ball if isinstance(ball, Ball) else ball(0.0)).moves_mass_freely
        fair = fair_steps(log, shared=model.game.layout.layers == 1)
        steps = Steps.of_log(fair)
        placed = placed_in(model.game, steps)
        _refuse_swapped_states(model.game, steps, placed, order)
        _refuse_foreign(fair, placed)
        self._starts = placed.position[log.state[(log.step == 0) & (not log.stream)]]
        self.correction = Correction(model, placed)
        self.steps = len(steps.step)
        self.logged_steps = len(log.step)

    @property
    def radius(self) -> float:
        return float(self._typical.mean())

    @cached_property
    def interval(self) -> tuple[float, float]:
        if math.isinf(self.radius):
            return math.inf, math.inf
        tail = (1 - self.confidence) / 2
        low = np.quantile(self._typical, tail) - _FAINT
        high = np.quantile(self._mean(_distances(self.correction, self._distance, as_tilted=False)), 1 - tail)
        low -= max(high - np.quantile(self._typical, 1 - tail), 0)  # the doubt about the tilt cuts both ways
        # Outcomes that the model lacks may be just too rare to have shown.
        unseen = -math.log(1 - self.confidence) / self.steps * (self._distance is TOTAL_VARIATION)
        highest = min(max(float(high), self.radius) + unseen, self._distance.ball.largest_radius)
        return float(np.clip(low, min(self.at_least, self.radius), self.radius)), highest

    @cached_property
    def at_least(self) -> float:
        correction = self.correction
        if self._distance is not TOTAL_VARIATION and correction.in_model[correction.surprises.outcomes.row].any():
            return math.inf
        return proved_distance(
            self._distance, correction.matched, correction.design, correction.placed.real.row, self.confidence
        )

    @cached_property
    def game(self) -> MarkovGame:
        return self.correction.game(self.correction.start(self._starts))

    @cached_property
    def ball(self) -> Ball:
        layout = self.correction.layout
        doubt = self.correction.doubt()
        doubt = doubt._replace(own=_DEVIATIONS * doubt.own, shared=_DEVIATIONS * doubt.shared)
        return self._distance.around_corrected(RadiusTable(layout, self._distance.radii(doubt, layout.row_count)))

    @cached_property
    def rows(self) -> pd.DataFrame:
        return self.rows_for(self.correction.model.ordinary.policy)

    def rows_for(self, policy: Policy) -> pd.DataFrame:
        """`rows`, with the effects on another policy than the model's ordinary equilibrium."""
        return row_table(self.correction, self.game, policy.on(self.model.layout), self._drawn.mean(axis=0))

    @cached_property
    def notes(self) -> list[str]:
        return findings(self.correction, self.game, self.distance if self._keeps_support else "")

    @property
    def subject(self) -> str:
        """What the distance is from, in words."""
        return f"the model as estimated from {self.model.estimated_from}" if self.model.estimated_from else "the model"

    @property
    def lines(self) -> list[str]:
        """The estimate and what is proved."""
        typical = f"over {self.steps:,} real steps, a row's mean {self.distance} distance from {self.subject}"
        if math.isinf(self.radius):
            under_tv = self._mean(_distances(self.correction, TOTAL_VARIATION)).mean()
            return [f"{typical[0].upper()}{typical[1:]} is infinite. Under TV it is about {under_tv:.3f}."]
        low, high = self.interval
        return [
            f"Estimate, with no guarantee: {typical} is about {self.radius:.3f} ({low:.3f} to {high:.3f}).",
            f"Proved: With {100 * self.confidence:.10g}% confidence, it is at least {rounded_down(self.at_least)}, "
            "provided that the episodes are numbered in order of time.",
        ]

    def __str__(self) -> str:
        return "\n".join([*self.lines, *self.notes])

    def __repr__(self) -> str:
        return f"<Calibration of {self.model.name}: {self.distance} distance about {self.radius:.3g}>"

    @cached_property
    def _drawn(self) -> Floats:
        return _distances(self.correction, self._distance)

    @cached_property
    def _typical(self) -> Floats:
        return self._mean(self._drawn)

    def _mean(self, drawn: Floats) -> Floats:
        visits = self.correction.visits[self.correction.played]
        return floats((drawn * visits).sum(axis=1) / visits.sum())


def calibrate(
    game: MarkovGame | Simulator, log: Table, ball: type[Ball] | Ball = TV, *, confidence: float = 0.95
) -> Calibration:
    """Measure how far a model is from the real system that made a log, and correct it.

    game: the model. A simulator is first estimated, from 1,000 to 30,000 draws a row.
    log: real play by any policy, as a DataFrame or a path.
    ball: the kind of distance: `drmg.TV`, `drmg.KL` or `drmg.ChiSquare`. A ball's own radius is not used.

    >>> import drmg
    >>> model = drmg.load_game("intersection")
    >>> fit = drmg.calibrate(model, drmg.play(model, episodes=500), drmg.TV)
    >>> fit.radius < 0.02, fit.at_least
    (True, 0.0)
    >>> policy = drmg.solve(fit.game, fit.ball).policy
    """
    distance_of(ball)
    confidence = real_number("confidence", confidence, 0.5, 1 - 1e-12)
    model = model_of(game)
    layout = model.game.layout
    with naming_source(frame := as_frame(log)):
        steps = log_from_table(
            frame, layout.horizon, shared=layout.layers == 1, listed=(layout.states, *layout.actions)
        )
        return Calibration(model, steps, ball, confidence)


def _refuse_swapped_states(model: MarkovGame, steps: Steps, placed: Placed, order: list[int]) -> None:
    """Agents are matched by name, but the parts of a state have none. Swapped, they may still be the model's states."""
    if order == sorted(order):
        return

    def swapped(state: Any) -> Any:
        state = value_written_as(state) if isinstance(state, str) else state
        return tuple(state[part] for part in order) if isinstance(state, tuple) and len(state) == len(order) else state

    other = placed_in(model, steps._replace(states=list(map(swapped, steps.states))))
    impossible, otherwise = _impossible_steps(placed), _impossible_steps(other)
    if impossible >= 2 * otherwise + _FEWEST_SWAPPED:
        raise DrmgError(
            f"the log's states seem to list the agents in another order than the model's: {impossible:,} of its steps "
            f"are impossible in the model, and {otherwise:,} with each state's parts in the order "
            f"{', '.join(model.agents)}. When the export is read, give that order as ",
            Argument("agent_order"),
        )


def _impossible_steps(placed: Placed) -> int:
    real, modelled = (each.row * len(placed.layout.states) + each.next_state for each in (placed.real, placed.modelled))
    return int(np.count_nonzero(~np.isin(real, modelled)))


def _refuse_foreign(log: Log, placed: Placed) -> None:
    """Labels that do not agree would look like a system of which the model knows nothing."""
    lacking = np.bincount(placed.modelled.row, minlength=placed.layout.row_count)[placed.real.row] == 0
    if lacking.mean() > 0.5:
        entry = lacking.argmax()
        real, modelled = (placed.layout.describe_row(row) for row in (placed.real.row[entry], placed.modelled.row[0]))
        log.refuse(
            entry,
            f"the model has no {real}, and it lacks {lacking.mean():.0%} of the log's steps. "
            f"Check that the labels agree: it has {modelled}",
        )


def _distances(correction: Correction, distance: Distance, *, as_tilted: bool = True) -> Floats:
    """(draws, rows played): plausible distances. Drawing the tilt too would add its noise to every one."""
    entries = correction.entries
    # Only outcomes that the log shows make a distance infinite.
    counted = (entries.modelled > 0) | (entries.times > 0) | (distance is TOTAL_VARIATION)
    kept = np.flatnonzero(correction.played[entries.row] & counted)
    modelled = entries.modelled[kept]
    line = (np.cumsum(correction.played) - 1)[entries.row[kept]]
    rng = np.random.default_rng(0)
    draws = int(np.clip(_MOST_DRAWN_ENTRIES // len(kept), _FEWEST_DRAWS, _DRAWS))
    rows = [
        np.bincount(line, distance.terms(correction.plausible(rng, kept, as_tilted=as_tilted), modelled))
        for _ in range(draws)
    ]
    return floats(np.maximum(rows, 0.0))
