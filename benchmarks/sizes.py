"""Time across shapes, cores and sizes, and the time to start. Each is set beside a floor, since no peer does these."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import fastest, heading, line, one_thread, run_parts

# isort: split
import numpy as np
from cases import BALLS
from scipy import sparse

import drmg
from drmg.training.episodes import GameEpisodes

SHAPES = {
    "1 agent, 3 successors": {"states": 5000, "actions": [8]},
    "1 agent, dense rows of 500": {"states": 500, "actions": [4], "successors": 500},
    "2 agents, 3 successors": {"states": 5000},
    "2 agents, dense rows of 100": {"states": 100, "successors": 100},
    "2 agents, H = 2": {"states": 5000, "horizon": 2},
    "2 agents, H = 200": {"states": 200, "horizon": 200},
    "2 agents, 10 states": {"states": 10},
    "4 agents, 3 actions": {"states": 200, "agents": 4},
    "6 agents, 2 actions": {"states": 200, "agents": 6, "actions": 2},
}
ROOT = Path(__file__).parents[1]
ACTING = "import drmg; policy = drmg.load('policy.drmg'); policy.act(0, policy.layout.states[0])"
MEGABYTES = "import psutil; print(psutil.Process().memory_info().rss / 1e6)"
JOBS = (
    "solve(game, ball)",
    "evaluate(game, policy, ball)",
    "solve(endless, ball)",
    "learn(game, ball, episodes=20_000)",
)
ON_ONE_CORE = """
import math, time
from drmg import TV, evaluate, learn, load_game, solve
game, ball = load_game("random", states=30_000, horizon=10), TV(0.1)
endless = load_game("random", states=30_000, actions=[4], horizon=math.inf, discount=0.95)
policy = solve(game, ball).policy
{job}
began = time.process_time(), time.perf_counter()
while time.perf_counter() < began[1] + 2:
    {job}
print((time.process_time() - began[0]) / (time.perf_counter() - began[1]))
"""


def shapes():
    one_thread()
    print(
        "\nns for each transition, agent and step. A ball's column is the slowest of radii 1e-6, 0.1 and 1, under CCE."
    )
    heading("Game", "Floor", *BALLS, "CE", "Nash", "`evaluate`")
    for title, shape in SHAPES.items():
        game = drmg.load_game("random", **{"horizon": 10, "seed": 11, **shape})
        matrix = sparse.csr_array((game.probability, game.next_state, game.outcome_start))
        ball = drmg.TV(0.1)
        values = np.ones(matrix.shape[1])
        policy = drmg.solve(game, ball).policy
        count = game.horizon * len(game.agents)
        jobs = [(drmg.solve, game, make(radius)) for make in BALLS.values() for radius in (1e-6, 0.1, 1)]
        jobs += [(drmg.solve, game, ball, "ce"), (drmg.solve, game, ball, "nash"), (drmg.evaluate, game, policy, ball)]
        jobs.append((matrix.dot, values))
        *times, floor = (
            np.array(fastest(*(lambda job=job: job[0](*job[1:]) for job in jobs), repeats=2)) * 1e9 / matrix.nnz
        )
        line(title, floor, *np.reshape(times[:-3], (-1, 3)).max(axis=1) / count, *np.array(times[-3:]) / count)


def cores():
    game = drmg.load_game("random", states=100_000, horizon=10)
    ball = drmg.TV(0.1)
    policy = drmg.solve(game, ball).policy
    learner = drmg.Learner(ball, game)
    source = GameEpisodes(game, ball, 0, judge=False)
    source.begin(learner)
    learner.review(0)
    while learner.episodes < 1_000_000:
        source.train(learner, 1_000_000)
    empirical = learner.empirical()
    heading("100,000 states, H = 10", "One thread, s", "Two threads, s", "Times as fast")
    for title, job in {
        "`solve`": lambda: drmg.solve(game, ball),
        "`evaluate`": lambda: drmg.evaluate(game, policy, ball),
        "A certificate's pass": lambda: empirical.bounds(policy),
    }.items():
        one, two = fastest(*(lambda n=n, job=job: (os.environ.update(DRMG_THREADS=n), job()) for n in "12"), repeats=7)
        line(title, one, two, one / two)
    del os.environ["DRMG_THREADS"]


LARGE = """
import resource, sys, time, drmg
drmg.solve(drmg.load_game("random"), drmg.TV(0.1))
game = drmg.load_game("random", states=int(sys.argv[1]), horizon=20)
start = time.perf_counter()
drmg.solve(game, drmg.TV(0.1))
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6 * 1.024)
"""


def largest():
    heading("States × 9 joint actions × 3 successors, H = 20", "`solve`, s", "ns a transition and step", "Peak GB")
    for states in (100_000, 300_000, 1_000_000):
        settings = {name: value for name, value in os.environ.items() if name != "DRMG_THREADS"}
        printed = subprocess.check_output([sys.executable, "-c", LARGE, str(states)], env=settings)
        seconds, peak = map(float, printed.split())
        line(states, seconds, seconds * 1e9 / (states * 27 * 20), peak)


def start_up():
    heading("Command", "Seconds")
    with tempfile.TemporaryDirectory() as cache:

        def command(text):
            start = time.perf_counter()
            settings = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, "-m", *text.split()], env=settings, cwd=ROOT, capture_output=True, check=True
            )
            return time.perf_counter() - start

        first = "drmg calibrate examples.carts:model examples/carts.csv"
        line("`drmg --help`", min(command("drmg --help") for _ in range(5)))
        line(f"`{first}`, first use", command(first))
        line(f"`{first}`, afterwards", min(command(first) for _ in range(3)))
        drmg.save(drmg.solve(drmg.load_game("grid"), drmg.TV(0.1)).policy, Path(cache, "policy.drmg"))
        for title, code in (("Importing NumPy", "import numpy"), ("Loading a policy and acting", ACTING)):
            start = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-c", f"{code}; {MEGABYTES}"], cwd=cache)
            line(f"{title} ({float(printed):.0f} MB)", time.perf_counter() - start)


def threads():
    """A process that keeps to one core uses no more seconds of CPU than pass."""
    heading("30,000 states, `DRMG_THREADS=1`", "CPU time ÷ time")
    settings = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    for job in JOBS:
        command = [sys.executable, "-c", ON_ONE_CORE.format(job=job)]
        line(f"`{job}`", float(subprocess.check_output(command, env=settings | {"DRMG_THREADS": "1"})))


if __name__ == "__main__":
    run_parts(shapes, cores, largest, start_up, threads)
