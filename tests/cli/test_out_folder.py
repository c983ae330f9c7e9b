"""What --out holds after a kill or a full disk."""

import errno
import itertools
import json
import os
from pathlib import Path

import pandas as pd
import pytest
from corridor import Corridor

import drmg

LINE = "learn corridor:noisy_corridor --tv 0.1 --resume --out"
RESULTS = ("summary.json", "policy.csv", "policy.drmg", "history.csv", "learning.png", "log.csv")


@pytest.fixture
def learn(command):
    command(f"{LINE} run --episodes 20")
    return lambda status=0: command(f"{LINE} run --episodes 60", status)


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if not path.name.startswith(".")}


def test_no_moment_shows_results_of_another_run(learn, monkeypatch):
    moments = [contents("run")]
    replace = os.replace

    def watched(*paths):
        replace(*paths)
        moments.append(contents("run"))

    monkeypatch.setattr(os, "replace", watched)
    learn()
    ends = {each["run.drmg"]: each for each in (moments[0], moments[-1])}
    assert len({each["run.drmg"] for each in moments}) > 2
    for moment in moments:
        for name in moment.keys() & RESULTS:
            assert moment[name] == ends[moment["run.drmg"]][name]
    assert set(contents("run")) == {"run.drmg", *RESULTS}


@pytest.mark.parametrize("writes", range(8))
def test_a_disk_that_fills_up_loses_nothing(learn, monkeypatch, writes):
    before = contents("run")
    count = itertools.count()

    def fsync(_):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        assert "No space left" in learn(status=1).err
    after = contents("run")
    assert os.listdir() == ["run"]
    assert after == before or writes
    for name in RESULTS:
        replaced = name in after and after[name] != before[name] and drmg.load("run/run.drmg").episodes == 60
        assert replaced or before[name] in after.values()
    learn()
    assert set(os.listdir("run")) == set(before)
    assert json.loads(Path("run/summary.json").read_text())["samples"] == len(pd.read_csv("run/log.csv"))


def test_a_finished_run_that_does_not_fit_is_saved_elsewhere(command, monkeypatch):
    replace = os.replace

    def refusing(source, target):
        if Path(target).parent.name == "run":
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    drmg.write_table(drmg.learn(Corridor(), drmg.TV(0.1), episodes=20).log, "log.csv")
    monkeypatch.setattr(os, "replace", refusing)
    command("learn log.csv --tv 0.1 --horizon 4 --reward-range 0,1 --out run", 1)
    (folder,) = Path().glob("drmg-run-*")
    assert drmg.load(folder / "run.drmg").episodes == 20


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes")
def test_resuming_keeps_private_results_private(learn):
    for path in Path("run").iterdir():
        path.chmod(0o600)
    learn()
    assert {path.stat().st_mode & 0o777 for path in Path("run").iterdir()} == {0o600}
