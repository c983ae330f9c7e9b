"""Guaranteed values from whole episodes. They pay for no row or outcome, but the policy must not depend on the data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from drmg.certificate.betting import Bet, best_bet, lowest_value
from drmg.certificate.duals import Limits, Sample
from drmg.certificate.facts import Facts
from drmg.certificate.intervals import Interval
from drmg.certificate.logged import Logged
from drmg.certificate.paths import Paths, radii_along
from drmg.certificate.ranges import check_returns, return_limits
from drmg.certificate.replaying import Replayer
from drmg.io.log_table import Log
from drmg.kernels.arrays import Floats, Ints, runs
from drmg.model.environment import checked_reward_range, steps_to_come
from drmg.model.policy import TabularPolicy
from drmg.model.problem import Problem
from drmg.uncertainty.ball import Ball
from drmg.uncertainty.radii import RowRadii

# Bets are fitted on this many episodes first, and again whenever those have doubled.
_FIRST_PILOT = 2
_LARGEST_PILOT = 4000
# Once this share of a log is read, replayed episodes are added, up to this share of the number that then looks best.
_ADMISSIONS = ((1 / 16, 0.3), (1 / 4, 1.0))
# A rehearsal of the replay is scaled down to about this many steps.
_LONGEST_REHEARSAL = 200_000


@dataclass(frozen=True, eq=False)
class EpisodeBounds:
    """`failure` is the chance allowed that some agent's bound is false."""

    log: Log
    problem: Problem
    ball: Ball
    facts: Facts
    failure: float
    seed: int

    def of_own(self, paths: Paths) -> Floats:
        """(agents,), from episodes that the policy played."""
        if self.facts.return_range is not None:
            declared = checked_reward_range(self.facts.return_range, len(self.log.agents), "return_range")
            returns = np.transpose([sample.earned[paths.whole, -1] for sample in self._samples(paths)])
            check_returns(returns, declared, self.log.agents)
        count = len(paths.whole)
        # A log may be sorted by something that bears on the returns.
        paths = paths.part(np.random.default_rng([self.seed, 9]).permutation(count))
        batches = []
        first = _FIRST_PILOT
        while first < count:
            bets = self._bets(paths.part(slice(min(first, _LARGEST_PILOT))), count)
            batches.append((bets, paths.part(slice(first, 2 * first))))
            first *= 2
        return self._values(batches)

    def by_replay(self, logged: Logged, policy: TabularPolicy) -> Floats:
        """(agents,), from a log that any policy played."""
        replayer = Replayer(logged, policy, self.seed)
        first = np.flatnonzero(~self.log.follows)
        lengths = np.diff(first, append=len(self.log.step))
        in_order = self._replayed(replayer, first, lengths)
        if self.log.stream:
            return in_order
        # A logger that learns needs the order of time, and a log sorted by its results needs a shuffle.
        shuffled = np.random.default_rng([self.seed, 9]).permutation(len(first))
        return np.minimum(in_order, self._replayed(replayer, first[shuffled], lengths[shuffled]))

    def _replayed(self, replayer: Replayer, first_steps: Ints, lengths: Ints) -> Floats:
        """Read the episodes in this order. All that is fixed about a replayed one comes from before it begins."""
        entries = runs(first_steps, lengths)
        admitted: list[int] = []
        plans = []
        for read, share in _ADMISSIONS:
            episodes_read = math.ceil(read * len(lengths))
            seen = int(lengths[:episodes_read].sum())
            count, rehearsal = self._rehearsed(replayer, entries[:seen], seen * len(lengths) // episodes_read)
            first = len(admitted)
            admitted += [seen] * (math.ceil(share * count) - first)
            if len(admitted) > first:
                plans.append((self._bets(rehearsal.part(slice(_LARGEST_PILOT)), count), slice(first, len(admitted))))
        paths = replayer.replay(entries, np.array(admitted))
        return self._values([(bets, paths.part(episodes)) for bets, episodes in plans])

    def estimate(self, paths: Paths) -> Interval:
        """With no rows to go by, the robust value lies between the plain mean and what the dual tends to."""
        count = int(paths.whole.sum())
        paths = paths.carried_on(np.random.default_rng([self.seed, 10]))
        count = count if paths.whole.all() else len(paths.whole)
        errors = stdtrit(max(count - 1, 1), (1 + self.facts.confidence) / 2) / math.sqrt(max(count - 1, 1))
        figures = []
        for bet, sample in zip(self._bets(paths, 100 * count), self._samples(paths), strict=True):
            losses = bet.dual.losses(sample)
            highest = sample.returns.mean() + errors * sample.returns.std()
            figures.append([bet.dual.value(losses.mean() + more * losses.std()) for more in (0, errors)] + [highest])
        likely, most = self._unseen(paths)
        values, low, high = np.transpose(figures)
        return Interval(values + likely, low, high + most)

    def _unseen(self, paths: Paths) -> Floats:
        """(2, agents): what steps past the longest episode add to the least that they can pay, likely and at most."""
        problem = self.problem
        taken = paths.entry[paths.entry >= 0]
        if paths.whole.all() or not len(taken):
            return np.zeros((2, len(problem.agents)))
        seen = int((paths.entry >= 0).sum(axis=1).max())
        weights = problem.discount ** np.arange(seen, problem.horizon)
        going_on = (1 - self.log.ended[taken].mean()) ** np.arange(len(weights))
        least, most = weights.sum() * problem.player_range(with_zero=True)
        likely = (weights * going_on).sum() * self.log.rewards[taken].mean(axis=0)
        return np.asarray((1 - paths.whole.mean()) * (np.array([likely, most]) - least))

    @property
    def _budget(self) -> float:
        return math.log(len(self.log.agents) / self.failure)

    def _rehearsed(self, replayer: Replayer, seen: Ints, steps: int) -> tuple[float, Paths]:
        """How many episodes to replay, and some like them, if the whole log has so many steps like those seen."""
        length = min(steps, _LONGEST_REHEARSAL)
        entries = np.resize(seen, length)
        most = max(2, min(length, 4 * length // self.log.horizon + int((~self.log.follows[entries]).sum())))
        plain = replace(self, ball=self.ball.with_radius(0.0))
        tried: dict[int, tuple[float, Paths]] = {}

        def worth(count: int) -> float:
            if count not in tried:
                paths = replayer.replay(entries, np.zeros(count, np.int64))
                tried[count] = sum(bet.expected for bet in plain._bets(paths, count * steps / length)), paths
            return tried[count][0]

        best = max((max(1, most >> halvings) for halvings in range(9)), key=worth)
        for ratio in (2**0.5, 2**0.25):
            best = max((best, math.ceil(best / ratio), math.ceil(best * ratio)), key=worth)
        return best * steps / length, tried[best][1]

    def _bets(self, pilot: Paths, episodes: float) -> list[Bet]:
        samples = list(self._samples(pilot))
        # A function's radii have no known limit, so an episode stops where one passes the pilot's.
        by_row = isinstance(self.ball.radius, RowRadii)
        radii = [sample.radii.max() for sample in samples] if by_row else self.ball.radii(self.log.agents).tolist()
        return [best_bet(self.ball.kind, *each, episodes, self._budget) for each in zip(samples, radii, strict=True)]

    def _values(self, batches: list[tuple[list[Bet], Paths]]) -> Floats:
        losses = [
            [(bet, bet.dual.losses(sample)) for bet, sample in zip(bets, self._samples(paths), strict=True)]
            for bets, paths in batches
        ]
        return np.array(
            [
                lowest_value([batch[agent] for batch in losses], limits, self._budget)
                for agent, limits in enumerate(self._limits())
            ]
        )

    def _samples(self, paths: Paths) -> Iterator[Sample]:
        taken = paths.entry >= 0
        weights = self.problem.discount ** np.arange(taken.shape[1]) * taken
        radii = radii_along(paths, self.log, self.ball)
        for agent, limits in enumerate(self._limits()):
            yield Sample(self.log.rewards[paths.entry, agent] * weights, radii[agent], taken, paths.whole, limits)

    def _limits(self) -> Iterator[Limits]:
        problem = self.problem
        weights = problem.discount ** np.arange(problem.horizon + 1)
        to_come = weights * steps_to_come(problem.discount, problem.horizon)
        returns = return_limits(problem, self.ball, self.facts, may_end=True)
        # A floor may rest on the step's own reward, unless its noise could then be weighed against the returns' range.
        fixed = self.facts.fixed_rewards and not (self.facts.noisy_rewards and self.facts.return_range is not None)
        for low, (lowest, highest) in zip(problem.reward_range[0], returns.T.tolist(), strict=True):
            yield Limits(min(low, 0) * to_come, low * weights[:-1], lowest, highest, fixed, problem.discount < 1)


def has_dual(ball: Ball) -> bool:
    """Whether whole episodes can bound the values under this ball."""
    return not ball.is_python or ball.radius == 0.0
