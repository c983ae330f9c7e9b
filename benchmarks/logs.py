"""Reading and certifying a CSV log, against pandas.read_csv alone. Give the numbers of steps to try, or none."""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from common import heading, line

import drmg

BALL = drmg.TV(0.1)
HORIZON = 10
REPEATS = 3


def game_of(states):
    return drmg.load_game("random", states=states, horizon=HORIZON)


def write(path, steps, states, shuffled):
    log = drmg.play(game_of(states), episodes=steps // HORIZON)
    # Short rewards, as people log them. Long ones would only slow pandas down.
    log = log.round(2)
    drmg.write_table(log.sample(frac=1, random_state=0) if shuffled else log, path)


def measure(path, states, certifying):
    """The least seconds by the clock and by the processor, and the megabytes added to the process at its peak."""
    game = game_of(states)
    policy = drmg.solve(game, BALL).policy

    def certify(log):
        return drmg.certify(log, policy, BALL, horizon=HORIZON, reward_range=(0, 1))

    certify(drmg.play(game, episodes=100))
    before = peak_megabytes()
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter(), time.process_time()
        (certify if certifying else pd.read_csv)(path)
        seconds.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return *map(min, zip(*seconds, strict=True)), peak_megabytes() - before


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def apart(job, *arguments):
    """Run a job in a fresh process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def main():
    sizes = [int(float(size)) for size in sys.argv[1:]] or [1_000_000, 3_000_000, 10_000_000]
    cases = [(size, 100, False) for size in sizes] + [(sizes[-1], 100, True), (sizes[-1], 10_000, False)]
    heading("Steps", "States", "Rows", "pandas (s)", "certify (s)", "Ratio", "CPU ratio", "pandas (MB)", "certify (MB)")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        for steps, states, shuffled in cases:
            apart(write, path, steps, states, shuffled)
            plain, ours = (apart(measure, path, states, each) for each in (False, True))
            case = steps, states, "shuffled" if shuffled else "in order"
            line(*case, plain[0], ours[0], ours[0] / plain[0], ours[1] / plain[1], plain[2], ours[2])


if __name__ == "__main__":
    main()
