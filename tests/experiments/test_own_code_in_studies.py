"""A user's algorithms, bonuses and balls in studies."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from study_games import VARIABLES

import drmg
from drmg.experiments.study import read_study

LAB = """
import numpy as np
import drmg

CHOICE = 0


class Fixed(drmg.Algorithm):
    def __init__(self, task, *, shift=0):
        super().__init__(task)
        self.shift = shift
        self.plays = {}

    def choose(self, step, state, legal):
        play = tuple(own[(CHOICE + self.shift) % len(own)] for own in legal)
        return self.plays.setdefault((step, state), play)

    def learn(self, source, most):
        list(source.play(self.choose))

    @property
    def policy(self):
        return drmg.Policy.from_mapping(self.plays, agents=self.task.problem.agents, horizon=self.task.problem.horizon)


class Lowest(drmg.Ball):
    def __init__(self, radius, share=1.0):
        super().__init__(radius)
        self.share = share

    def worst_distribution(self, row, radius):
        lowest = np.arange(len(row.values)) == row.values.argmin()
        return (1 - self.share * radius) * row.probabilities + self.share * radius * lowest


def bonus(rows):
    return 0.3 / np.sqrt(rows.visits)
"""
STUDY = """
games = "general-sum"
algorithms = [{ name = "own_lab:Fixed", vary = { shift = [0, 1] } }, { name = "mornavi", bonus = "own_lab:bonus" }]
balls = ["tv", { name = "own_lab:Lowest", share = 0.5 }]
radii = 0.2
episodes = 40
[[grid]]
[[grid]]
algorithms = "certified"
balls = "tv"
"""
SCRIPT = """
study = {"games": "general-sum", "radii": 0.2, "episodes": 40, "seeds": SEEDS}
study["algorithms"] = [Fixed, {"name": "mornavi", "bonus": bonus}]
study["balls"] = ["tv", {"name": Lowest, "share": 0.5}]
results = drmg.experiments.sweep(study, "out", workers=1)
direct = drmg.learn(drmg.load_game("general-sum"), Lowest(0.2, 0.5), algorithm=Fixed, episodes=40)
line = results.runs.query("ball == 'Lowest (share=0.5)' and seed == 0")
print(results.ran, len(results.failures), line["gap"].item() == direct.history["gap"].iloc[-1])
"""


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("own_lab", None)


def test_modules_beside_a_study_file_run_and_editing_them_makes_their_runs_new(tmp_path):
    (tmp_path / "own_lab.py").write_text(LAB)
    (tmp_path / "study.toml").write_text(STUDY)
    results = drmg.experiments.sweep(tmp_path / "study.toml", tmp_path / "out", workers=1)
    assert (results.ran, len(results.failures)) == (6, 0)
    assert results.skipped == ("mornavi (bonus=own_lab:bonus) does not take the Lowest (share=0.5) ball",)
    lab = sys.modules["own_lab"]
    game = drmg.load_game("general-sum")
    lines = results.runs.set_index(["algorithm", "ball"])["value"]
    for key, ball, settings in (
        (("Fixed (shift=1)", "Lowest (share=0.5)"), lab.Lowest(0.2, 0.5), {"algorithm": lab.Fixed, "shift": 1}),
        (("mornavi (bonus=own_lab:bonus)", "TV"), drmg.TV(0.2), {"algorithm": "mornavi", "bonus": lab.bonus}),
    ):
        policy = drmg.learn(game, ball, episodes=40, **settings).policy
        assert lines[key] == pytest.approx(drmg.evaluate(game, policy, ball).values.mean())
    page = drmg.experiments.report(tmp_path / "out").read_text(encoding="utf-8")
    assert "Lowest (share=0.5)" in page
    assert "not stated (Fixed (shift=0) and Fixed (shift=1))" in page

    (tmp_path / "own_lab.py").write_text(LAB.replace("CHOICE = 0", "CHOICE = 11"))
    edited = drmg.experiments.sweep(tmp_path / "study.toml", tmp_path / "out", workers=1)
    assert edited.ran == 5
    after = edited.runs.set_index(["algorithm", "ball"])["value"]
    assert after["Fixed (shift=0)", "TV"] == lines["Fixed (shift=1)", "TV"] != lines["Fixed (shift=0)", "TV"]


def test_a_scripts_own_classes_run_and_keep_their_runs_when_the_rest_of_it_changes(tmp_path):
    def printed(code):
        (tmp_path / "script.py").write_text(code)
        line = [sys.executable, "script.py"]
        done = subprocess.run(line, cwd=tmp_path, env=os.environ | VARIABLES, capture_output=True, text=True)
        return done.stdout or done.stderr

    assert printed(LAB + SCRIPT.replace("SEEDS", "1")) == "3 0 True\n"
    assert printed("# moved down\n" + LAB + SCRIPT.replace("SEEDS", "2")) == "3 0 True\n"


def test_each_edit_to_a_notebooks_code_makes_its_runs_new():
    def ids(code):
        cell = {"__name__": "__main__"}
        exec(code, cell)
        algorithms = [cell["Fixed"], {"name": "mornavi", "bonus": cell["bonus"]}]
        return list(
            read_study({"games": "grid", "radii": 0.1, "algorithms": algorithms, "balls": ["tv", cell["Lowest"]]}).jobs
        )

    first = ids(LAB)
    for old, new, changed in (
        ("CHOICE = 0", "CHOICE = 0\nUNUSED = 1", [False, False, False]),
        ("CHOICE = 0", "CHOICE = 1", [True, True, False]),
        ("shift=0", "shift=1", [True, True, False]),
        ("problem.horizon", "problem.discount", [True, True, False]),
        ("argmin", "argmax", [False, True, False]),
        ("0.3 /", "0.4 /", [False, False, True]),
    ):
        assert (np.array(ids(LAB.replace(old, new))) != first).tolist() == changed, new


def test_code_that_cannot_travel_gets_a_clear_error():
    lock = threading.Lock()
    with pytest.raises(drmg.DrmgError, match=r"cannot be sent to the workers.*module:Name"):
        read_study({"games": "grid", "radii": 0.1, "algorithms": {"name": "mornavi", "bonus": lambda rows: lock}})
