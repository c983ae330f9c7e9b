"""One learner, with its episodes played by worker processes."""

import os
import pickle
import random
import threading
import time
from concurrent.futures import Future

import numpy as np
import pandas as pd
import pytest
from study_games import command, summary_of
from validity import Live, negative

import drmg
import drmg.adapters
from drmg.algorithms.certified import Certified
from drmg.model.environment import Observation
from drmg.training import parallel
from drmg.training.environment_copies import independent_copy, pickled_whole
from drmg.training.episodes import episode_seed
from drmg.workers.pool import perform

BALL = drmg.TV(0.1)


class Coin:
    """One toss, which the seed decides. A loss can be made slow to report, and one episode made to go wrong."""

    agents = ("solo",)
    actions = (("toss",),)
    horizon = 1
    reward_range = (0.0, 1.0)

    def __init__(self, pause=0.0, bad_seed=None, fatal=False):
        self.pause = pause
        self.bad_seed = bad_seed
        self.fatal = fatal

    def reset(self, seed):
        self.seed = seed
        return Observation("start")

    def step(self, joint_action):
        if self.seed == self.bad_seed:
            os._exit(3) if self.fatal else 1 / 0
        won = wins(self.seed)
        time.sleep(0 if won else self.pause)
        return Observation("won" if won else "lost", [float(won)], True)


def wins(seed):
    return random.Random(seed).random() < 0.5


class Meeting(Coin):
    """After the first episode, a step ends only once two processes have begun one."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def step(self, joint_action):
        if self.seed != episode_seed(0, 0):
            (self.folder / str(os.getpid())).touch()
            deadline = time.monotonic() + 120
            while len(list(self.folder.iterdir())) < 2:
                assert time.monotonic() < deadline, "the copies never ran at the same time"
                time.sleep(0.01)
        return super().step(joint_action)


class InProcess:
    """Workers that do each task on the spot, so that many runs are quick."""

    count = 4

    def share(self, data):
        return data

    def submit(self, task, *shared):
        future = Future()
        future.set_result(perform(task, *shared))
        return future

    def close(self):
        pass


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setattr(parallel, "start_workers", lambda *_: InProcess())


def test_episodes_count_in_launch_order_though_losses_arrive_late():
    run = drmg.learn(Coin(pause=0.01), drmg.TV(0), episodes=150, workers=3, seed=4)
    assert run.log["reward_solo"].tolist() == [float(wins(episode_seed(4, k))) for k in range(150)]
    assert run.certificate.values[0] <= 0.5


def test_copies_play_at_the_same_time_and_a_factory_need_not_be_importable(tmp_path):
    run = drmg.learn(lambda: Meeting(tmp_path), BALL, episodes=10, workers=2)
    assert run.episodes == 10
    assert os.getpid() not in [int(path.name) for path in tmp_path.iterdir()]


def test_a_dead_worker_ends_the_run_and_leaves_no_hole_in_it():
    with pytest.raises(drmg.DrmgError, match=r"episode 7 was lost.*status 3") as caught:
        drmg.learn(Coin(bad_seed=episode_seed(0, 7), fatal=True), BALL, episodes=50, workers=2)
    assert caught.value.run.episodes == 7


def test_an_error_in_the_environment_keeps_the_episodes_before_it_and_the_run_resumes(in_process):
    with pytest.raises(ZeroDivisionError) as caught:
        drmg.learn(Coin(bad_seed=episode_seed(0, 400)), BALL, episodes=500, workers=4)
    run = caught.value.run
    assert run.log["reward_solo"].tolist() == [float(wins(episode_seed(0, k))) for k in range(400)]
    assert drmg.learn(Coin(), BALL, episodes=500, workers=4, resume=run).episodes == 500


@pytest.mark.parametrize("settings", [{}, {"objective": "regret"}, {"algorithm": "mornavi", "bonus_scale": 0.001}])
def test_it_learns_as_well_as_one_copy_and_repeats_itself(in_process, settings):
    game = negative(3)
    first, again = (drmg.learn(Live(game), BALL, episodes=600, workers=4, **settings) for _ in range(2))
    pd.testing.assert_frame_equal(first.log, again.log)
    uniform = drmg.evaluate(game, drmg.Policy.uniform(game.layout), BALL).gap
    assert drmg.evaluate(game, first.policy, BALL).gap < uniform / 2
    if not settings:
        assert first.certificate.gap < 1.25 * drmg.learn(Live(game), BALL, episodes=600).certificate.gap


def test_the_certificate_holds_at_every_review(in_process, monkeypatch):
    seen = []
    review = Certified.review

    def watched(learner, spent):
        result = review(learner, spent)
        seen.append((result.policy, learner.certificate_of(result)))
        return result

    monkeypatch.setattr(Certified, "review", watched)
    wrong = 0
    for seed in range(12):
        game = negative(seed)
        ball = (BALL, drmg.KL(0.1))[seed % 2]
        seen.clear()
        run = drmg.learn(Live(game), ball, episodes=300, workers=4, seed=seed, states=4)
        checks = [(drmg.evaluate(game, policy, ball), proof) for policy, proof in seen]
        assert len(checks) > 20
        assert run.certificate.gap < checks[0][1].gap
        wrong += any(true.gap > proof.gap or (true.values < proof.values).any() for true, proof in checks)
    assert wrong == 0


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_copies_of_an_environment_that_ignores_the_seed_do_not_share_their_luck(make):
    class Deaf(Coin):
        def __init__(self):
            self.parts = {"luck": [make(0)]}

        def reset(self, seed):
            self.map = getattr(self, "map", None) or self.parts["luck"][0].random()

    one = independent_copy(Deaf, 1)
    other = independent_copy(Deaf, 2)
    assert one.map == other.map
    assert one.parts["luck"][0].random() != other.parts["luck"][0].random()


SHARED = np.random.default_rng(0)


def test_copies_do_not_share_the_luck_of_a_generator_in_their_module():
    before = SHARED.bit_generator.state
    independent_copy(Coin, 1)
    assert SHARED.bit_generator.state != before


class Forgetful:
    def __init__(self):
        self.price = 1
        self.lock = threading.Lock()

    def __getstate__(self):
        return {"version": 1}

    def __setstate__(self, state):
        self.__init__()


class Rebuilt:
    __slots__ = ("price",)

    def __reduce__(self):
        return Rebuilt, ()


def easily_pickled():
    class Easy(pytest.importorskip("gymnasium").utils.EzPickle):
        pass

    return Easy()


@pytest.mark.parametrize("make", [Forgetful, Rebuilt, easily_pickled])
def test_a_copy_holds_what_an_objects_own_pickling_drops(make):
    outer = Coin()
    inner = make()
    outer.parts = [inner]
    outer.table = pd.DataFrame({"a": [1]})
    inner.price = [7, outer]
    copy = pickle.loads(pickled_whole(outer))
    assert copy.parts[0].price == [7, copy]
    assert copy.table.equals(outer.table)
    inner.price = (each for each in "what cannot be copied")
    with pytest.raises(drmg.DrmgError, match="pass a function"):
        pickled_whole(outer)


@pytest.mark.parametrize("name", ["FrozenLake-v1", "lbforaging:Foraging-5x5-2p-1f-v3"])
def test_a_copy_of_another_librarys_environment_plays_the_same(name):
    pytest.importorskip("lbforaging")
    env = pytest.importorskip("gymnasium").make(name, disable_env_checker=True)
    live = drmg.adapters.from_gymnasium(env, horizon=5, reward_range=(0, 1), live=True)
    copy = pickle.loads(pickled_whole(live))
    joint = [1] * len(live.agents)
    assert [copy.reset(1), copy.step(joint)] == [live.reset(1), live.step(joint)]


def test_the_command_takes_workers():
    line = "learn", "study_games:Paced", "--tv", 0.1, "--episodes", 40, "--workers", 2, "--json"
    assert summary_of(command(*line))["episodes"] == 40


def test_bad_arguments_are_named():
    locked = Coin()
    locked.lock = threading.Lock()
    for game, workers, message in [
        (locked, 2, "pass a function"),
        (drmg.load_game("cooperative"), 2, "live environment"),
        (Coin(), 0, "workers must be at least 1"),
    ]:
        with pytest.raises(drmg.DrmgError, match=message):
            drmg.learn(game, BALL, episodes=5, workers=workers)
