"""Every public job at a usual size and at ten times that, to show which grow faster than their input."""

import math
import tempfile
import warnings
from pathlib import Path

from common import fastest, heading, line, one_thread

import drmg

BALL = drmg.TV(0.1)
HORIZON = 10
TERMS = {"horizon": HORIZON, "reward_range": (0, 1)}


def jobs(size, folder):
    """`size` is the number of states, and a log has ten times as many episodes."""
    game = drmg.load_game("random", states=size, horizon=HORIZON)
    endless = drmg.load_game("random", states=size, horizon=math.inf, discount=0.9)
    policy = drmg.solve(game, BALL).policy
    ordinary = drmg.solve(game, drmg.TV(0)).policy
    log = drmg.play(game, episodes=10 * size)
    own_log = drmg.play(game, policy, episodes=10 * size)
    for name, table in {"game": game.to_table(), "policy": policy.to_table(), "log": log}.items():
        drmg.write_table(table, folder / f"{name}.csv")
    drmg.save(game, folder / "game.drmg")
    drmg.save(policy, folder / "policy.drmg")

    def outcomes(place, moves):
        yield 0.8, (place + moves[0] + moves[1]) % size, (moves[0] / 2, place / size)
        yield 0.2, (7 * place + 1) % size, (0.0, 0.0)

    def step(place, moves, rng):
        return list(outcomes(place, moves))[rng.random() < 0.2][1:]

    rules = {"initial": 0, "actions": [[0, 1, 2]] * 2, "horizon": HORIZON, "progress": False}
    simulator = drmg.Simulator.from_function(step, **rules, reward_range=(0, 1))
    return {
        "`MarkovGame.from_function`": lambda: drmg.MarkovGame.from_function(outcomes, **rules),
        "`Simulator.estimate`, 20 draws": lambda: drmg.Simulator.from_function(step, **rules).estimate(20),
        "`MarkovGame.from_log`": lambda: drmg.MarkovGame.from_log(log, horizon=HORIZON),
        "`load_game`, CSV": lambda: drmg.load_game(folder / "game.csv", horizon=HORIZON),
        "`load_policy`, CSV": lambda: drmg.load_policy(folder / "policy.csv"),
        "`write_table`, a log": lambda: drmg.write_table(log, folder / "other.csv"),
        "`save`, a policy": lambda: drmg.save(policy, folder / "other.drmg"),
        "`load`, a policy": lambda: drmg.load(folder / "policy.drmg"),
        "`load`, a game": lambda: drmg.load(folder / "game.drmg"),
        "`policy.act`, in each state": lambda: [policy.act(0, state, 0) for state in game.states],
        "`solve`": lambda: drmg.solve(game, BALL),
        "`solve`, Nash": lambda: drmg.solve(game, BALL, "nash"),
        "`solve`, maximin": lambda: drmg.solve(game, BALL, "maximin"),
        "`solve`, fair": lambda: drmg.solve(game, BALL, select="fair"),
        "`solve`, no horizon": lambda: drmg.solve(endless, BALL),
        "`evaluate`": lambda: drmg.evaluate(game, policy, BALL),
        "`stress`": lambda: drmg.stress(game, policy, BALL),
        "`compare`": lambda: drmg.compare(game, ordinary, policy, BALL),
        "`play`, a game": lambda: drmg.play(game, policy, episodes=10 * size),
        "`play`, a simulator": lambda: drmg.play(simulator, episodes=size),
        "`learn`, a game": lambda: drmg.learn(game, BALL, episodes=10 * size),
        "`learn`, a simulator": lambda: drmg.learn(simulator, BALL, episodes=size),
        "`learn_generative`": lambda: drmg.learn_generative(game, BALL, samples=100 * size),
        "`learn_offline`": lambda: drmg.learn_offline(log, BALL, **TERMS),
        "`learn_offline`, with a baseline": lambda: drmg.learn_offline(log, BALL, baseline=ordinary, **TERMS),
        "`certify`": lambda: drmg.certify(log, policy, BALL, **TERMS),
        "`certify`, held out": lambda: drmg.certify(log, policy, BALL, held_out=True, **TERMS),
        "`certify`, on policy": lambda: drmg.certify(own_log, policy, BALL, on_policy=True, **TERMS),
        "`calibrate`": lambda: drmg.calibrate(game, log, drmg.TV),
        "`recommend`": lambda: drmg.recommend(game, own_log),
    }


def main():
    heading("Job", "500 states, ms", "5,000 states, ms", "Ratio")
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        larger = jobs(5000, Path(large))
        for name, job in jobs(500, Path(small)).items():
            usual, tenfold = fastest(job, larger[name], repeats=1)
            line(name, 1e3 * usual, 1e3 * tenfold, tenfold / usual)


if __name__ == "__main__":
    one_thread()
    warnings.simplefilter("ignore")
    main()
