"""Timing and printing for the benchmarks. Importing this also puts the tests' oracles on the path."""

import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))


def fastest(*jobs, repeats=5):
    """The least seconds that each job takes after a first, untimed call. The jobs take turns, to share any noise."""
    best = [float("inf")] * len(jobs)
    for repeat in range(repeats + 1):
        for number, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            if repeat:
                best[number] = min(best[number], time.perf_counter() - start)
    return best


def one_thread():
    os.environ["DRMG_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"


def heading(*columns):
    print("\n| " + " | ".join(columns) + " |\n|" + "---|" * len(columns))


def line(*cells):
    def shown(cell):
        if isinstance(cell, str):
            return cell
        return f"{cell:,.0f}" if abs(cell) >= 100 or cell == int(cell) else f"{cell:.3g}"

    print("| " + " | ".join(map(shown, cells)) + " |", flush=True)


def soccer(horizon):
    import drmg

    if "DRMG_REFERENCE_DATA" not in os.environ:
        sys.exit("set DRMG_REFERENCE_DATA to a folder with soccer.csv, the game table of OpenSpiel's markov_soccer")
    return drmg.load_game(
        Path(os.environ["DRMG_REFERENCE_DATA"]) / "soccer.csv", horizon=horizon, initial=0, terminal=[1446]
    )


def run_parts(*parts):
    """Run the parts named on the command line, or all."""
    named = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or named:
        if name not in named:
            sys.exit(f"the parts are {', '.join(named)}")
        named[name]()
