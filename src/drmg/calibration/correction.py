"""A model corrected by real steps, and the other games that they leave plausible. Nothing here proves anything."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from drmg.calibration.features import contexts_of, features_of
from drmg.calibration.matching import match
from drmg.calibration.models import Model
from drmg.calibration.paying import RewardErrors
from drmg.calibration.placing import Placed
from drmg.calibration.row_errors import RowErrors, Seen
from drmg.calibration.surprises import surprises_seen, with_the_unseen
from drmg.calibration.tilting import Design, Tilt
from drmg.certificate.same_game import unfairness
from drmg.kernels.arrays import Flags, Floats, Ints, floats, ints, starts_of
from drmg.model.game import MarkovGame
from drmg.model.moved_mass import Transitions

# An outcome that neither the model nor the data show is left out if it is rarer than this.
_NEGLIGIBLE = 1e-6
# The log odds that it takes to give up the model's start distribution.
_START_EVIDENCE = 7.0
# The draws of the tilts by which their doubt is measured.
_TILTS_DRAWN = 12
# What the tilt leaves unexplained along the agents' payoffs, as a share of its own size.
_MISFIT = 0.08
# A policy is drawn to the rows that the tilt flatters, so there the misfit is this many deviations to the bad.
_CURSE = 0.7
_NO_STARTS = np.zeros(0, np.int64)


class Entries(NamedTuple):
    """The model's cells, and then the outcomes outside them."""

    row: Ints
    next_state: Ints
    reward: Floats
    times: Floats
    modelled: Floats  # its probability in the model
    inside: Floats  # the same after the tilt
    outside: Floats  # its share of the spill


class Doubt(NamedTuple):
    """The standard deviations of the entries' probabilities."""

    row: Ints
    probability: Floats
    own: Floats  # from the row's own error, which points in no one direction
    shared: Floats  # from the tilt, which moves all of a row's outcomes together


class Correction:
    """First the error that rows share is fitted, and then each row's own."""

    def __init__(self, model: Model, placed: Placed) -> None:
        self.model = model
        self.placed = placed
        self.layout = placed.layout
        self.matched = match(placed)
        cells = self.matched.cells
        self.visits = floats(np.bincount(placed.real.row, placed.times, self.layout.row_count))
        self.in_model = np.diff(cells.start) > 0
        self.played = self.in_model & (self.visits > 0)
        self._line = ints(np.where(self.played, np.cumsum(self.played) - 1, self.played.sum()))

        fixed = model.game.fixed_rewards
        self.surprises = surprises_seen(placed, self.matched)
        outside = with_the_unseen(self.surprises, self.layout, cells, own_rewards=fixed)
        self._outside = outside.outcomes
        self._paying = RewardErrors(placed, self.matched, by_row=fixed)
        self.reward_error = self._paying.likeliest
        inside = self.matched.cell >= 0
        counts = floats(np.bincount(self.matched.cell[inside], placed.times[inside], len(cells.row)))
        modelled = np.append(cells.probability, np.zeros(len(outside.times)))
        self.entries = Entries(
            np.append(cells.row, outside.outcomes.row),
            ints(np.append(cells.next_state, outside.outcomes.next_state)),
            np.vstack([cells.reward + self.reward_error, self._outside_rewards(self.reward_error)]),
            np.append(counts, outside.times),
            modelled,
            modelled.copy(),
            np.append(np.zeros(len(counts)), outside.share),
        )

        contexts = contexts_of(cells, self.layout, model.coordinates)
        self.design = Design.of(cells, features_of(cells, self.layout, model.values, model.coordinates), contexts)
        spilled = (self.visits - cells.total(counts)) * self.in_model
        spilling = _spilling(contexts, spilled.sum() / max(self.visits[self.played].sum(), 1))
        by_side = np.column_stack([cells.total(counts), spilled])
        worth = np.ones(len(contexts))
        for _ in range(2):
            self.tilt = Tilt(self.design, worth[cells.row] * counts)
            self._spill_tilt = Tilt(spilling, (worth[:, None] * by_side).ravel())
            self.entries.inside[: len(counts)] = self.design.tilted(self.tilt.weights)
            self._predicted = spilling.tilted(self._spill_tilt.weights)[1::2]
            self.errors = RowErrors(self._seen(), np.inf if model.game.draws is None else model.game.draws.min())
            # Draws from a row with an error of its own say less about the tilts.
            worth = self.errors.mean_of((self.errors.strength + 1) / self.errors.weight)[self._line]
            if worth.min() > 0.9:
                break

    @cached_property
    def probability(self) -> Floats:
        """(entries,): the posterior mean."""
        return self._normalised(np.einsum("ij,ji->i", self._blend[self._line[self.entries.row]], self._sources))

    def doubt(self) -> Doubt:
        errors = self.errors
        row = self.entries.row
        line = self._line[row]
        probability = self.probability
        mixes = self._mixes - self._blend[:, None]
        between = np.einsum("lk,lki,lkj->ijl", errors.kinds, mixes, mixes)
        sources = self._sources
        own = sum(between[i, j, line] * sources[i] * sources[j] for i, j in np.ndindex(between.shape[:2]))
        own += errors.mean_of(1 / (errors.weight + 1))[line] * probability * (1 - probability)
        own = np.where(self.in_model[row], own, probability * (1 - probability) / (self.visits[row] + 1))

        rng = np.random.default_rng(0)
        shared = np.zeros(len(row))
        for _ in range(_TILTS_DRAWN):
            drawn = self._sources_from(*self._drawn_tilts(rng))
            shared += np.einsum("ij,ji->i", self._blend[line], drawn - sources) ** 2 / _TILTS_DRAWN
        return Doubt(row, probability, np.sqrt(np.maximum(own, 0)), np.sqrt(shared))

    def start(self, starts: Ints = _NO_STARTS) -> Floats:
        """The model's start distribution, unless these real first states rule it out."""
        modelled = np.zeros(len(self.layout.states))
        modelled[: len(self.model.game.states)] = self.model.game.initial
        states, times = np.unique(starts, return_counts=True)
        chance = modelled[states]
        if chance.all() and unfairness(np.zeros_like(states), floats(times), chance)[0] < _START_EVIDENCE:
            return modelled
        return floats((modelled + np.bincount(starts, minlength=len(modelled))) / (len(starts) + 1))

    def game(self, initial: Floats) -> MarkovGame:
        return self._game(self.probability, self.reward_error, initial)

    def plausible_game(self, initial: Floats, rng: np.random.Generator, reach: float = 1.0) -> MarkovGame:
        return self._game(self.plausible(rng, reach=reach), self._paying.drawn(rng), initial)

    def plausible(
        self, rng: np.random.Generator, kept: Ints | slice = slice(None), *, as_tilted: bool = False, reach: float = 1.0
    ) -> Floats:
        """A posterior draw of the entries' probabilities, or of those `kept`, with the tilts drawn or `as_tilted`.

        Rows with an action that was never taken get only the share `reach` of the tilt.
        """
        entries = self.entries
        row = entries.row[kept]
        inside, predicted = (entries.inside, self._predicted) if as_tilted else self._drawn_tilts(rng)
        if reach < 1 and self._untried.any():
            share = np.where(self._untried[entries.row], reach, 1.0)
            inside = inside**share * entries.modelled ** (1 - share)
            inside /= np.maximum(np.bincount(entries.row, inside), 1e-300)[entries.row]
        kind = self.errors.drawn(self._line, rng)
        spill = (self.errors.means[kind, 1] + self.errors.means[kind, 2] * predicted)[row]
        prior = self.errors.strength[kind[row]] * ((1 - spill) * inside[kept] + spill * entries.outside[kept])
        # Small shapes often give a draw of exactly 0, which could empty a row.
        drawn = rng.gamma(prior + entries.times[kept]) + 1e-200 * self.probability[kept]
        return floats(drawn / np.bincount(row, drawn)[row])

    def _drawn_tilts(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Each entry's share of the model's row, and each row's predicted spill."""
        inside = np.zeros(len(self.entries.row))
        cells = self.matched.cells
        drawn = self.design.tilted(self.tilt.drawn(rng))
        if self.tilt.weights.any():
            drawn = drawn * np.exp((rng.standard_normal() - _CURSE) * self._misfit)
            drawn /= cells.total(drawn)[cells.row]
        inside[: len(drawn)] = drawn
        return inside, self._spill_tilt.design.tilted(self._spill_tilt.drawn(rng))[1::2]

    @cached_property
    def _untried(self) -> Flags:
        """(rows,): those in which some agent takes an action that it never took in any state."""
        rows = np.arange(self.layout.row_count)
        nodes = self.layout.node_of_row(rows)
        actions = self.layout.action_positions(nodes, rows - self.layout.row_start[nodes])
        return np.asarray(np.any([np.bincount(own, self.visits)[own] == 0 for own in actions.T], axis=0))

    @cached_property
    def _misfit(self) -> Floats:
        """(cells,): a tilt towards better outcomes, in rows with too few visits to rule it out.

        The true error is seldom a tilt exactly, and what is left over may favour all of a new policy's rows alike.
        """
        cells = self.matched.cells
        inside = self.entries.inside[: len(cells.row)]
        divergence = cells.total(inside * np.log(inside / cells.probability))
        size = _MISFIT * np.sqrt(2 * max((self.visits * divergence).sum(), 0) / self.visits.sum())
        payoff = (cells.reward + self.model.game.discount * self.model.values[cells.next_state]).sum(axis=1)
        payoff -= cells.total(inside * payoff)[cells.row]
        deviation = np.sqrt(cells.total(inside * payoff**2)) + 1e-9 * np.abs(payoff).max() + 1e-300
        return floats(
            np.clip(payoff / deviation[cells.row], -3, 3) * size / np.sqrt(1 + self.visits * size**2)[cells.row]
        )

    @property
    def _sources(self) -> Floats:
        return self._sources_from(self.entries.inside, self._predicted)

    def _sources_from(self, inside: Floats, predicted: Floats) -> Floats:
        """(4, entries): a row's mean blends the model's row, the spill, the row predicted, and its own frequencies."""
        entries = self.entries
        expected = inside + predicted[entries.row] * (entries.outside - inside)
        return np.array([inside, entries.outside, expected, entries.times / np.maximum(self.visits[entries.row], 1)])

    @cached_property
    def _mixes(self) -> Floats:
        """(lines, kinds, 4): each source's weight."""
        errors = self.errors
        leaning = (errors.strength / errors.weight)[..., None]
        return np.concatenate([leaning * errors.means, 1 - leaning], axis=2)

    @cached_property
    def _blend(self) -> Floats:
        return floats(np.einsum("lk,lki->li", self.errors.kinds, self._mixes))

    def _normalised(self, weights: Floats) -> Floats:
        entries = self.entries
        weights = np.where(self.in_model[entries.row], weights, entries.times)
        weights[(weights < _NEGLIGIBLE) & (entries.modelled == 0) & (entries.times == 0)] = 0.0
        return floats(weights / np.bincount(entries.row, weights)[entries.row])

    def _seen(self) -> Seen:
        entries = self.entries
        seen = (entries.times > 0) & self.in_model[entries.row]
        row = entries.row[seen]
        return Seen(
            self._line[row], entries.times[seen], entries.inside[seen], entries.outside[seen], self._predicted[row]
        )

    def _outside_rewards(self, reward_error: Floats) -> Floats:
        """Where noise hides how a surprise paid, and rewards are fixed by the row, it earns the row's own."""
        if self.matched.by_reward or not self.model.game.fixed_rewards:
            return self._outside.reward
        first = self.matched.cells.start[self._outside.row]
        known = self.in_model[self._outside.row]
        own = (self.matched.cells.reward + reward_error)[first * known]
        return floats(np.where(known[:, None], own, self._outside.reward))

    def _game(self, probability: Floats, reward_error: Floats, initial: Floats) -> MarkovGame:
        placed = self.placed
        cells = self.matched.cells
        size = len(cells.row)
        inside = placed.modelled._replace(reward=placed.modelled.reward + reward_error[cells.of_outcome])
        possible = probability[size:] > 0
        outside = self._outside._replace(reward=self._outside_rewards(reward_error)).where(possible)
        outcomes: Transitions = inside.joined(outside).joined(placed.impossible)
        # A probability of 0 would say what moved mass earns, so none of the model's falls that far.
        shares = np.maximum(placed.probability * (probability[:size] / cells.probability)[cells.of_outcome], 1e-300)
        weights = np.concatenate([shares, probability[size:][possible], np.zeros(len(placed.impossible.row))])
        order = np.argsort(outcomes.row, kind="stable")
        sizes = np.bincount(outcomes.row, minlength=self.layout.row_count)
        first = starts_of(sizes)
        reward = outcomes.reward[order]
        game = self.model.game
        return MarkovGame.from_rows(
            self.layout,
            first,
            outcomes.next_state[order],
            weights[order],
            reward,
            initial=initial,
            discount=game.discount,
            name=f"{game.name}, corrected",
            fixed_rewards=game.fixed_rewards and bool((reward == reward[first[outcomes.row[order]]]).all()),
            estimated_from=f"a model and {self.visits.sum():,.0f} real steps",
            draws=None if sizes.all() else ints(np.maximum(self.visits, self.in_model)),
        )


def _spilling(contexts: Floats, rate: float) -> Design:
    """Each row as two cells, inside the model's row and outside it. With no surprise, there is nothing to tilt."""
    rate = float(np.clip(rate, 1e-12, 0.99))
    features = np.array([[-rate], [1 - rate]]) / np.sqrt(rate * (1 - rate))
    rows = len(contexts)
    features = floats(np.tile(features, (rows, int(rate > 1e-12))))
    return Design(2 * np.arange(rows + 1), np.tile([1 - rate, rate], rows), features, contexts)
