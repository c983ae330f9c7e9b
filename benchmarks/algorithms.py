"""Every algorithm on the same games, under one exact evaluator, with samples counted the same way."""

import time
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from common import fastest, heading, line, one_thread, run_parts, soccer

import drmg
from drmg.training.draws import draw_source

TARGET = 0.1
SEEDS = range(3)
TV = drmg.TV(0.1)
KL = drmg.KL(0.1)
# The published bonuses are too large to learn within these budgets. Steps share counts, as they do for the others.
OPTIMISTIC = {"bonus_scale": 1e-4, "stationary": True}


class Entry(NamedTuple):
    algorithm: str
    access: str
    ball: drmg.Ball
    bound: str  # samples to a gap of ε, up to logarithms, with M = min(1/ρ, H) and C the log's coverage
    settings: dict | None = None


ENTRIES = (
    Entry("certified", "online", TV, "none"),
    Entry("certified", "online", KL, "none"),
    Entry("mornavi", "online", TV, "H³SAM/ε²", OPTIMISTIC),
    Entry("mornavi", "online", KL, "H⁴e^(2H²)SA/(ρ²Pmin ε²)", OPTIMISTIC),
    Entry("multi-nash-vi", "online", TV, "not robust", OPTIMISTIC),
    Entry("v-learning", "online", KL, "H⁵S(max Aᵢ)²/ε²"),
    Entry("certified", "generative", TV, "none"),
    Entry("dr-nvi", "generative", TV, "H³SAM/ε²"),
    Entry("q-ftrl", "generative", drmg.Contamination(0.1), "H³S(ΣAᵢ)M/ε²"),
    Entry("q-ftrl", "generative", drmg.FictitiousTV(0.1), "H⁶S(ΣAᵢ)M/ε⁴"),
    Entry("certified", "offline", TV, "none"),
    Entry("p2m2po", "offline", TV, "CH⁴S²A/ε²"),
    Entry("p2m2po", "offline", KL, "CH⁴S²Ae^H/(ρ²ε²)"),
    Entry("rtz-vi-lcb", "offline", TV, "CH⁴S(ΣAᵢ)min(f(H,ρ),H)/ε²"),
)


def patrol():
    """A guard and a smuggler each pick one of three passes, so equilibria mix. The state is the smuggler's stock.

    A load that gets through raises the stock and the stakes. A catch lowers them, and at no stock ends the game.
    """
    worth = np.array([1.0, 0.5, 0.2])
    watch = np.array([0.9, 0.7, 0.5])
    transitions = np.zeros((5, 3, 3, 5))
    rewards = np.zeros((2, 5, 3, 3))
    for stock, guard, route in np.ndindex(4, 3, 3):
        caught = watch[route] if guard == route else 0.05
        transitions[stock, guard, route, stock - 1] += caught
        transitions[stock, guard, route, min(stock + 1, 3)] += 1 - caught
        gain = worth[route] * (1 - caught) * (stock + 2) / 5
        rewards[:, stock, guard, route] = 1 - gain, gain
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=6, initial=1, terminal=[4], name="patrol")


def with_unit_range(game):
    outcomes = game.outcome_start.copy(), game.next_state.copy(), game.probability.copy()
    scaled = game.reward / np.ptp(game.reward)
    return drmg.MarkovGame.from_rows(
        game.layout, *outcomes, scaled, initial=game.initial, name=game.name, fixed_rewards=True
    )


@cache
def log_of(game, episodes, seed):
    return drmg.play(game, episodes=episodes, seed=seed)


def job_for(entry, game, samples, seed):
    """A run on a budget of about `samples`. A log is of uniform play, and is drawn before the clock starts."""
    settings = {"algorithm": entry.algorithm, **(entry.settings or {})}
    episodes = max(1, samples // game.horizon)
    if entry.access == "offline":
        facts = {"horizon": game.horizon, "reward_range": (game.reward.min(), game.reward.max())}
        actions = dict(zip(game.agents, map(list, game.actions), strict=True))
        return partial(
            drmg.learn_offline, log_of(game, episodes, seed), entry.ball, actions=actions, **facts, **settings
        )
    budget = {"episodes": episodes} if entry.access == "online" else {"samples": samples}
    learn = drmg.learn if entry.access == "online" else drmg.learn_generative
    return partial(learn, game, entry.ball, seed=seed, judge=False, **budget, **settings)


def largest_budget(entry, game):
    if entry.settings is OPTIMISTIC:  # a full plan for every episode
        return min(2**16, 10_000_000 // game.layout.row_count)
    if entry.algorithm == "v-learning":  # the oracle draws some twenty times as many again
        return 2**19
    return 2**21 if entry.access == "generative" else 2**18


def ladder(entry, game):
    """(rungs, 3): the median samples, gap and seconds of fresh runs, on budgets that double."""
    fewest = {"dr-nvi": game.layout.row_count, "q-ftrl": game.horizon * game.layout.options.sum()}
    samples = int(fewest.get(entry.algorithm, 64))
    rungs = []
    job_for(entry, game, samples, 0)()
    while samples <= largest_budget(entry, game):
        results = []
        for seed in SEEDS:
            job = job_for(entry, game, samples, seed)
            start = time.perf_counter()
            run = job()
            seconds = time.perf_counter() - start
            results.append((run.samples, drmg.evaluate(game, run.policy, entry.ball).gap, seconds))
        rungs.append(np.median(results, axis=0))
        samples *= 2
    return np.array(rungs)


def slope(samples, gaps):
    """Of log gap against log samples, from the largest gap on, leaving out gaps of 0."""
    used = (np.arange(len(gaps)) >= gaps.argmax()) & (gaps > 1e-9)
    return f"{np.polyfit(np.log(samples[used]), np.log(gaps[used]), 1)[0]:.2f}" if used.sum() > 2 else "too few gaps"


def comparison():
    print(f"\nMedians of {len(SEEDS)} seeds, on budgets that double. Each game's rewards span 1.")
    print(f"The budget shown is the first from which the exact CCE gap stays within {TARGET}.")
    for game in map(with_unit_range, (drmg.load_game("random", terminal=True), drmg.load_game("grid"), patrol())):
        uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), TV).gap
        print(f"\n`{game!r}`: uniform play has a gap of {uniform:.2f} under {TV!r}.")
        heading(
            "Algorithm", "Access", "Ball", "Published bound", "Samples", "Seconds", "Slope", "Last gap", "at samples"
        )
        for entry in ENTRIES:
            samples, gaps, seconds = ladder(entry, game).T
            rung = np.flatnonzero(gaps > TARGET).max(initial=-1) + 1
            reached = (samples[rung], seconds[rung]) if rung < len(gaps) else ("not reached", "")
            last = round(gaps[-1], 6), samples[-1]
            line(entry.algorithm, entry.access, repr(entry.ball), entry.bound, *reached, slope(samples, gaps), *last)
        log_of.cache_clear()


def allocation():
    def needed(game, ball, target, seed, most, **facts):
        """Samples by need, samples spread equally, and whether the latter got there."""
        aimed, equal = (
            drmg.learn_generative(
                game, ball, samples=most, target_gap=target, seed=seed, allocation=way, judge=False, **facts
            )
            for way in ("needs", "equal")
        )
        assert aimed.stopped == "target"
        return aimed.samples, equal.samples, equal.stopped == "target"

    def report(name, ball, target, results):
        aimed, equal, reached = np.array(results).T
        over, under = ("", "") if reached.all() else ("over ", "under ")
        ratios = [f"{under}{ratio:.2f}" for ratio in (np.median(aimed / equal), (aimed / equal).max())]
        line(name, repr(ball), target, len(results), np.median(aimed), f"{over}{np.median(equal):,.0f}", *ratios)

    heading("Game", "Ball", "Certificate", "Runs", "Samples by need", "Equal sampling", "Median ratio", "Worst ratio")
    for ball in (TV, KL):
        games = [drmg.load_game("random", seed=seed, terminal=ball.moves_mass_freely) for seed in range(30)]
        for target in (0.25, 0.1):
            report("random", ball, target, [needed(game, ball, target, k, 10**7) for k, game in enumerate(games)])
    game = soccer(8)
    ball = drmg.TV(0.05)
    for name, facts in (("soccer", {}), ("soccer, min_probability=0.25", {"min_probability": 0.25})):
        report(name, ball, 0.1, [needed(game, ball, 0.1, seed, 10**8, **facts) for seed in range(2)])


def drawing(source, samples):
    """Only draw, evenly from all rows."""
    sampler = draw_source(source, drmg.KL(0.1), 0, judge=False)
    rows = np.arange(sampler.problem.layout.row_count)
    amounts = np.full(len(rows), max(1, 2**15 // len(rows)))
    while sampler.samples < samples:
        sampler.of_rows(rows, amounts)


def numpy_simulator(game):
    """The same game as a user would write it. Every row must have three outcomes, and every action be legal."""
    thresholds = game.probability.reshape(-1, 3).cumsum(axis=1)[:, :2]
    (first, second) = map(len, game.actions)

    def function(states, actions, rng):
        rows = (states * first + actions[:, 0]) * second + actions[:, 1]
        uniforms = rng.random(len(states))
        outcomes = 3 * rows + (uniforms >= thresholds[rows, 0]) + (uniforms >= thresholds[rows, 1])
        return game.next_state[outcomes], game.reward[outcomes]

    shape = {"states": len(game.states), "actions": game.actions, "horizon": game.horizon}
    return drmg.Simulator(function, **shape, reward_range=(0, 1))


def overhead():
    heading("Algorithm", "Access", "Ball", "Source", "Samples", "ns a sample", "ns to draw one", "Ratio")
    game = drmg.load_game("random")
    for entry in ENTRIES:
        budget = 10**7 if entry.access == "generative" else largest_budget(entry, game)
        job = job_for(entry, game, budget, 0)
        sources = {"log" if entry.access == "offline" else "game": game}
        if entry.access == "generative" or entry.algorithm == "v-learning":
            sources["NumPy simulator"] = numpy_simulator(game)
        for name, source in sources.items():
            timed = job if source is game else partial(job.func, source, *job.args[1:], **job.keywords)
            samples = timed().samples
            learning, drawn = fastest(timed, partial(drawing, source, samples), repeats=2)
            costs = 1e9 * learning / samples, 1e9 * drawn / samples
            line(entry.algorithm, entry.access, repr(entry.ball), name, samples, *costs, learning / drawn)


if __name__ == "__main__":
    one_thread()
    run_parts(comparison, allocation, overhead)
