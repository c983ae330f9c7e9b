"""Checkpoints that release 0.1.0 wrote open and go on."""

import shutil
from pathlib import Path

import pytest
from format_1_runs import BALL, EPISODES, RUNS

import drmg

DATA = Path(__file__).parents[1] / "data"


@pytest.mark.parametrize("name", RUNS)
def test_a_format_1_checkpoint_resumes(name, tmp_path):
    path = shutil.copy(DATA / f"format-1-checkpoint-{name}.drmg", tmp_path / "run.drmg")
    earlier = drmg.load(path)
    game, settings = RUNS[name]()
    run = drmg.learn(game, BALL, episodes=EPISODES, resume=path, checkpoint=path, **settings)
    assert 100 <= earlier.episodes < run.episodes == drmg.load(path).episodes == EPISODES
    assert run.history.episodes.head(5).tolist() == earlier.history.episodes.head(5).tolist()
    if earlier.log is None:
        alone = drmg.learn(game, BALL, episodes=EPISODES, **settings)
        assert run.samples == alone.samples
        assert run.history.gap.iloc[-1] == pytest.approx(alone.history.gap.iloc[-1], abs=0.05)
    else:
        assert run.log.head(len(earlier.log)).to_numpy().tolist() == earlier.log.to_numpy().tolist()
    if run.certificate and earlier.log is None:
        assert drmg.evaluate(game, run.policy, BALL).gap <= run.certificate.gap


def test_a_format_1_checkpoint_of_another_game_is_refused():
    other = drmg.load_game("random", states=3, actions=2, horizon=3, seed=5)
    with pytest.raises(drmg.DrmgError, match="transitions changed"):
        drmg.learn(other, BALL, episodes=EPISODES, resume=DATA / "format-1-checkpoint-certified.drmg")
