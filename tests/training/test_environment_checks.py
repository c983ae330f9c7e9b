"""Live environments that cannot give whole episodes, or fresh luck, and sound ones that look like them."""

import random

import numpy as np
import pytest

import drmg
from drmg.model.environment import Environment, Observation
from drmg.model.errors import ContradictionError
from drmg.training.environment_checks import CheckedEnvironment

BALL = drmg.TV(0)
LUCK = random.Random(0)


class Bets:
    """Each step wins half of the time. `seeding` gives the generator after a reset, and `cut` when to truncate."""

    agents = ("me",)
    actions = (("red", "black"),)
    reward_range = (0, 1)
    discount = 0.9

    def __init__(self, seeding=lambda env, seed: random.Random(seed), horizon=1, cut=lambda env: False):
        self.seeding = seeding
        self.horizon = horizon
        self.cut = cut
        self.own = np.random.default_rng(0)
        self.twin = np.random.default_rng(0)

    def reset(self, seed):
        self.rng = self.seeding(self, seed)
        self.steps = 0
        return Observation("table")

    def step(self, joint_action):
        self.steps += 1
        won = (self.rng.random() < 0.5) == (joint_action[0] == "red")
        return Observation("table", [float(won)], truncated=self.cut(self))


class Tape:
    """Numbers from a source that is no generator."""

    def __init__(self, *numbers):
        self.random = iter(numbers).__next__


def fixed_map(env, seed):
    env.builder = random.Random(3)
    np.random.seed(3)  # noqa: NPY002
    env.map = env.builder.random()
    return np.random.default_rng(seed)


REPEATING = {
    "new generator": lambda env, seed: np.random.default_rng(7),
    "legacy generator": lambda env, seed: np.random.RandomState(7),
    "python's global": lambda env, seed: random.seed(7) or random,
    "numpy's global": lambda env, seed: np.random.seed(7) or np.random,  # noqa: NPY002
    "in the module": lambda env, seed: LUCK.seed(7) or Relay(),
}
FRESH = {
    "seeded": lambda env, seed: random.Random(seed),
    "never seeded again": lambda env, seed: env.own,
    "two with one seed": lambda env, seed: env.own if seed % 5 else env.twin,
    "global": lambda env, seed: random,
    "system": lambda env, seed: random.SystemRandom(),
    "fixed map": fixed_map,
    "deterministic": lambda env, seed: Tape(0, 0, 0),
}


class Relay:
    def random(self):
        return LUCK.random()


@pytest.mark.parametrize("name", REPEATING)
def test_a_generator_that_is_wound_back_gets_no_certificate(name):
    with pytest.raises(ContradictionError, match="ignores its seed") as caught:
        drmg.learn(Bets(REPEATING[name]), BALL, episodes=100)
    assert (caught.value.run.certificate, caught.value.run.episodes) == (None, 2)


@pytest.mark.parametrize("name", FRESH)
@pytest.mark.parametrize("horizon", [1, 3])
def test_fresh_luck_and_no_luck_pass(name, horizon):
    assert drmg.learn(Bets(FRESH[name], horizon), BALL, episodes=300).episodes == 300


def test_luck_that_starts_to_repeat_late_is_found():
    checked = CheckedEnvironment(Bets(lambda env, seed: random.Random(min(seed, 500))))

    def play(seeds):
        for seed in seeds:
            checked.reset(seed)
            checked.step(("red",))

    play(range(500))
    with pytest.raises(ContradictionError, match="seed"):
        play(range(500, 630))


def test_repeated_luck_from_another_source_is_found_by_its_effect():
    taped = Bets(lambda env, seed: Tape(0.1, 0.9, 0.1), horizon=3)
    with pytest.raises(ContradictionError, match="whatever the seed"):
        drmg.learn(taped, BALL, episodes=300)
    assert drmg.learn(taped, BALL, episodes=300, stationary=False).episodes == 300


def test_playing_one_seed_again_is_no_fault():
    checked = CheckedEnvironment(Bets())
    assert isinstance(checked, Environment)
    assert checked.discount == 0.9
    assert len({(checked.reset(5).state, *checked.step(("red",)).rewards) for _ in range(30)}) == 1


@pytest.mark.parametrize(
    "cut", [lambda env: env.steps == 3, lambda env: env.steps == 3 or env.rng.random() < 0.3], ids=["always", "at last"]
)
def test_a_step_that_no_episode_outlasts_is_a_time_limit(cut):
    with pytest.raises(ContradictionError, match=r"horizon is 6.*step 3") as caught:
        drmg.learn(Bets(horizon=6, cut=cut), BALL, episodes=300)
    assert caught.value.run.certificate is None
    assert drmg.learn(Bets(horizon=3, cut=cut), BALL, episodes=300).episodes == 300


@pytest.mark.parametrize(
    "cut", [lambda env: env.rng.random() < 0.3, lambda env: env.steps == 2 and env.rng.random() < 0.5]
)
def test_truncation_that_some_episodes_outlast_is_legal(cut):
    for seed in range(5):
        assert drmg.learn(Bets(horizon=12, cut=cut), BALL, episodes=150, seed=seed).episodes == 150


def test_a_few_episodes_show_a_time_limit_once_play_is_over():
    checked = CheckedEnvironment(Bets(horizon=2, cut=lambda env: True))
    for seed in range(3):
        checked.conclude()
        checked.reset(seed)
        checked.step(("red",))
    with pytest.raises(ContradictionError, match="horizon"):
        checked.conclude()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"seeding": REPEATING["numpy's global"]}, "its seed"), ({"horizon": 2, "cut": lambda env: True}, "horizon is 2")],
)
def test_workers_are_checked_too(settings, message):
    with pytest.raises(ContradictionError, match=message) as caught:
        drmg.learn(Bets(**settings), BALL, episodes=100, workers=2)
    assert caught.value.run.certificate is None
