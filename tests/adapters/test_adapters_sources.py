import json
import subprocess
import sys

import numpy as np
import pytest

import drmg
from drmg.adapters import state_key
from drmg.adapters.sources import open_source

FACTORIES = """
import drmg
from drmg.adapters import from_pettingzoo, to_pettingzoo

def game(): return drmg.load_game("intersection")
def parallel(): return to_pettingzoo(game())
def live(): return from_pettingzoo(parallel(), horizon=5, reward_range=(-200, 200))
def lake(): return __import__("gymnasium").make("FrozenLake-v1")
def dilemma(): return __import__("pyspiel").load_game("matrix_pd")
def patient(): return to_pettingzoo(drmg.load_game("random", discount=0.9))
def nothing(): return 3
def broken(): raise KeyError("lost")
"""


@pytest.fixture(autouse=True)
def _folder_with_factories(tmp_path, monkeypatch):
    (tmp_path / "my_worlds.py").write_text(FACTORIES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("my_worlds", None)


@pytest.mark.parametrize(
    ("text", "package", "states"),
    [
        ("random:states=7", "drmg", 7),
        ("my_worlds:game", "drmg", len(drmg.load_game("intersection").states)),
        ("my_worlds:lake", "gymnasium", 16),
        ("my_worlds:dilemma", "pyspiel", 2),
        ("gymnasium:FrozenLake8x8-v1", "gymnasium", 64),
        (r"openspiel:markov_soccer(grid=AO.\n..B)", "pyspiel", 71),
    ],
)
def test_exact_games_take_the_horizon_and_discount(text, package, states):
    pytest.importorskip(package)
    game = open_source(text, horizon=2, discount=0.5)
    assert (len(game.states), game.horizon, game.discount) == (states, 2, 0.5)
    assert drmg.solve(game, drmg.TV(0.1)).policy.horizon == 2
    assert open_source(text, horizon=2, initial=game.states[1]).initial[1] == 1


@pytest.mark.parametrize(
    ("text", "package"),
    [
        ("my_worlds:parallel", "pettingzoo"),
        ("my_worlds:live", "pettingzoo"),
        ("gymnasium:lbforaging:Foraging-5x5-2p-1f-v3", "lbforaging"),
    ],
)
def test_live_environments_can_be_learned(text, package):
    pytest.importorskip(package)
    live = open_source(text, horizon=5, reward_range=(-200, 200))
    assert len(drmg.learn(live, drmg.TV(0.1), episodes=3).log) >= 3
    with pytest.raises(drmg.DrmgError, match="own start"):
        open_source(text, horizon=5, reward_range=(-200, 200), initial=0)


@pytest.mark.parametrize(
    ("text", "package", "horizon", "message"),
    [
        (r"C:\games\lake.csv", "drmg", 2, "no file or built-in game"),
        ("C:lake.csv", "drmg", 2, "there is no file"),
        ("intersection:cars", "drmg", 2, "give each parameter once"),
        ("no_such_worlds:game", "drmg", 2, "No module named"),
        ("my_worlds:absent", "drmg", 2, "no attribute 'absent'"),
        ("my_worlds:nothing", "drmg", 2, "neither a game nor"),
        ("my_worlds:broken", "drmg", 2, "raised KeyError"),
        ("my_worlds:live", "pettingzoo", 2, "its own horizon"),
        ("my_worlds:parallel", "pettingzoo", 2, "needs reward_range"),
        ("gymnasium:FrozenLake-v1", "gymnasium", None, "needs a horizon"),
        ("gymnasium:Nowhere-v0", "gymnasium", 2, "cannot make"),
        ("openspiel:socer", "pyspiel", 2, "no game 'socer'.*markov_soccer"),
        ("openspiel:markov_soccer(size=3)", "pyspiel", 2, "cannot load.*size"),
    ],
)
def test_bad_sources_are_named(text, package, horizon, message):
    pytest.importorskip(package)
    with pytest.raises(drmg.DrmgError, match=message):
        open_source(text, horizon=horizon)


def test_a_factorys_exported_game_keeps_its_discount_unless_another_is_given():
    pytest.importorskip("pettingzoo")
    for given, expected in ((None, 0.9), (1.0, 1.0)):
        assert open_source("my_worlds:patient", horizon=2, reward_range=(0, 1), discount=given).discount == expected


def test_the_adapters_import_without_their_packages_and_say_what_to_install():
    script = """
import sys
sys.modules.update(gymnasium=None, pettingzoo=None, pyspiel=None)
import drmg
from drmg.adapters import from_gymnasium, from_openspiel, from_pettingzoo
for adapter, more in ((from_gymnasium, {}), (from_openspiel, {}), (from_pettingzoo, {"reward_range": (0, 1)})):
    try:
        adapter(None, horizon=2, **more)
    except drmg.DrmgError as error:
        print(error)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert all(f'pip install "drmg[{extra}]"' in printed for extra in ("gymnasium", "openspiel", "pettingzoo"))


def test_keys_are_equal_just_when_the_observations_are():
    groups = [
        [3, 3.0, np.int8(3), np.array(3)],
        [(0, 2), [0, 2], np.array([-0.0, 2], np.float32), np.array([0, 9, 2])[::2]],
        [{"b": 1, "a": (2,)}, {"a": np.array([2]), "b": True}],
        [np.array([[0], [2]])],
        [np.array([[0, 2]])],
        [("0", "2")],
        [("0 2",)],
        [(0.5, None)],
        [np.arange(2000)],
        [np.arange(2000) * (np.arange(2000) != 1000)],
    ]
    keys = [{state_key(observation) for observation in group} for group in groups]
    assert [len(own) for own in keys] == [1] * len(groups)
    assert len(set.union(*keys)) == len(groups)
    assert keys[:3] == [{3}, {"[0 2]"}, {"{a=[2] b=1}"}]
    assert all(json.loads(json.dumps(key)) == key for (key,) in keys)
    with pytest.raises(drmg.DrmgError, match="state="):
        state_key(object())
