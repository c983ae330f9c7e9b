"""Studies: two cores against one, a slow environment on many workers, and the time of each reproduction.

    python benchmarks/studies.py [cores] [live] [reproductions]
    python benchmarks/studies.py figures      # redraws docs/figures, and prints the numbers for docs/findings.md

Times are whole commands, start-up included, with the kernels already compiled. Pinning to cores needs Linux.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import drmg
from drmg.experiments.catalogue import REPRODUCTIONS
from drmg.model.environment import Observation

FIGURES = Path(__file__).parents[1] / "docs" / "figures"
# Two algorithms on the reference family: 2 balls × 2 radii × 25 seeds each.
STUDY = """
games = "random:terminal=true"
balls = ["tv", "kl"]
radii = [0.05, 0.1]
seeds = {seeds}

[[grid]]
algorithms = "certified"
episodes = 100_000

[[grid]]
algorithms = {{ name = "mornavi", bonus_scale = 1e-4 }}
episodes = 5_000
"""


def seconds(cores, *arguments):
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    if len(allowed) < cores:
        sys.exit(f"this needs {cores} cores")
    line = [sys.executable, "-m", "drmg", *map(str, arguments)]
    began = time.perf_counter()
    subprocess.run(line, check=True, capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, allowed))
    return time.perf_counter() - began


def cores(folder):
    study = folder / "study.toml"
    study.write_text(STUDY.format(seeds=25))
    one, two = (seconds(count, "sweep", study, "--out", folder / f"on {count}") for count in (1, 2))
    yield "200 runs on one core", f"{one:.1f} s"
    yield "200 runs on two cores", f"{two:.1f} s, {one / two:.2f}× faster"
    yield "The same command again", f"{seconds(2, 'sweep', study, '--out', folder / 'on 2'):.1f} s"


class Sleepy:
    """A walk along five places, where each step takes 10 ms."""

    agents = ("a", "b")
    actions = ((0, 1), (0, 1))
    horizon = 4
    reward_range = (0.0, 1.0)

    def reset(self, seed):
        self.rng = random.Random(seed)
        self.place = 0
        return Observation(self.place)

    def step(self, joint_action):
        time.sleep(0.01)
        forward = self.rng.random() < 0.3 + 0.25 * sum(joint_action)
        paid = [self.place / 5 + 0.2 * (1 - action) for action in joint_action]
        self.place = min(self.place + 1, 4) if forward else max(self.place - 1, 0)
        return Observation(self.place, paid)


def live(folder):
    drmg.learn(Sleepy, drmg.TV(0.1), episodes=20)
    alone = None
    for workers in (None, 2, 8):
        began = time.perf_counter()
        run = drmg.learn(Sleepy, drmg.TV(0.1), episodes=1000, workers=workers, fixed_rewards=True)
        took = time.perf_counter() - began
        alone = alone or took
        measured = f"{took:.1f} s, {alone / took:.1f}× the speed, certificate {run.certificate.gap:.2f}"
        yield f"1,000 live episodes of 40 ms, {workers or 'no'} workers", measured


def reproductions(folder):
    for name in REPRODUCTIONS:
        took = seconds(2, "reproduce", name, "--out", folder / name)
        yield (f"`drmg reproduce {name}` on two cores", f"{took:.1f} s")


def figures(folder):
    for name in REPRODUCTIONS:
        made = drmg.experiments.reproduce(name, folder)
        with Image.open(made.files[0]) as picture:
            smaller = picture.convert("RGB").resize([side * 2 // 3 for side in picture.size], Image.Resampling.LANCZOS)
        smaller.quantize(128, Image.Quantize.FASTOCTREE).save(FIGURES / f"{name}.png", optimize=True)
        yield from ((name, finding) for finding in made.findings)


def main():
    parts = {part.__name__: part for part in (cores, live, reproductions)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "compile.toml").write_text(STUDY.format(seeds=1))
        seconds(1, "sweep", folder / "compile.toml", "--out", folder / "compile")
        print("| What | Measured |\n|---|---|")
        for part in sys.argv[1:] or parts:
            for cells in (parts | {"figures": figures})[part](folder):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
