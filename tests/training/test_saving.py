import dataclasses
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cases import awkward_game
from corridor import Corridor

import drmg
from drmg.io.archive import FORMAT
from drmg.model.policy import TabularPolicy

DATA = Path(__file__).parents[1] / "data"
SMALL = "random:states=3,actions=2,horizon=2,terminal=true"
BALL = drmg.TV(0.1)
ONLINE = {"certified": {}, "regret": {"objective": "regret"}, "mornavi": {"algorithm": "mornavi"}}


def assert_same(first, second):
    """Equal in type and in every field, to the bit."""
    assert type(first) is type(second)
    if isinstance(first, TabularPolicy):
        parts = [(each.layout, each.partial, tuple(each.entries())) for each in (first, second)]
        assert_same(*parts)
    elif dataclasses.is_dataclass(first):
        assert_same(*({name: getattr(each, name) for name in first.__dataclass_fields__} for each in (first, second)))
    elif isinstance(first, dict):
        assert_same(list(first.items()), list(second.items()))
    elif isinstance(first, list | tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    else:
        assert first == second


def saved_and_loaded(thing, folder):
    drmg.save(thing, folder / "thing.drmg")
    return drmg.load(folder / "thing.drmg")


def examples():
    game = drmg.load_game(SMALL)
    crowd = drmg.load_game("congestion:agents=3,horizon=2")
    return {
        "game": game,
        "policy": drmg.solve(game, BALL).policy,
        "count-game": crowd,
        "count-run": drmg.learn(crowd, BALL, episodes=20),
        **{name: drmg.learn(game, BALL, episodes=40, **settings) for name, settings in ONLINE.items()},
        "live": drmg.learn(Corridor(), BALL, episodes=10),
        "offline": drmg.learn_offline(
            drmg.play(game, episodes=20), drmg.KL([0.1, 0.2]), horizon=2, reward_range=(0, 1)
        ),
        "q-ftrl": drmg.learn_generative(game, drmg.FictitiousTV(0.1), samples=400, algorithm="q-ftrl"),
        "v-learning": drmg.learn(game, drmg.KL(0.1), episodes=20, algorithm="v-learning"),
    }


@pytest.fixture(scope="module")
def things():
    return examples()


def test_save_then_load_changes_nothing(things, tmp_path):
    for thing in things.values():
        assert_same(thing, saved_and_loaded(thing, tmp_path))


@pytest.mark.parametrize("seed", range(20))
def test_awkward_games_and_their_policies_survive(seed, tmp_path):
    game = awkward_game(seed).game
    for thing in (game, drmg.solve(game, drmg.TV(0.2, support="nominal"), "ce").policy):
        assert_same(thing, saved_and_loaded(thing, tmp_path))


def test_labels_keep_their_types(tmp_path):
    states = [
        7,
        "7",
        "007",
        None,
        (1, ("a", None)),
        (),
        2**70,
        0.5,
        np.inf,
        b"\x00\xff",
        frozenset([1]),
        "$tuple\ud800",
    ]
    count = len(states)
    game = drmg.MarkovGame.from_arrays(
        np.full((count, 2, count), 1 / count),
        np.ones((1, count, 2)),
        horizon=2,
        states=states,
        actions=[[True, "True"]],
    )
    loaded = saved_and_loaded(game, tmp_path)
    assert_same(list(loaded.states), states)
    assert_same(loaded.actions, ((True, "True"),))


def test_what_cannot_be_saved_leaves_the_old_file(things, tmp_path):
    path = tmp_path / "thing.drmg"
    drmg.save(things["game"], path)
    odd = drmg.MarkovGame.from_arrays(np.ones((1, 1, 1)), np.ones((1, 1, 1)), horizon=1, states=[object()])
    for thing, message in ((odd, "cannot save .*object"), ("text", "not a str")):
        with pytest.raises(drmg.DrmgError, match=message):
            drmg.save(thing, path)
    assert_same(drmg.load(path), things["game"])
    assert list(tmp_path.iterdir()) == [path]


def members_of(thing, folder):
    drmg.save(thing, folder / "whole.drmg")
    with zipfile.ZipFile(folder / "whole.drmg") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def written(members, folder):
    with zipfile.ZipFile(folder / "changed.drmg", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return folder / "changed.drmg"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def test_a_newer_format_a_pickle_and_a_missing_file_are_refused(things, tmp_path):
    members = members_of(things["game"], tmp_path)
    newer = json.dumps({"format": FORMAT + 1, "content": {"$hologram": 1}})
    for change, message in (
        ({"drmg.json": newer}, f"format {FORMAT + 1}.*upgrade drmg"),
        ({"0.npy": npy(np.array([None]))}, "damaged"),
    ):
        with pytest.raises(drmg.DrmgError, match=f"changed.drmg.*{message}"):
            drmg.load(written(members | change, tmp_path))
    with pytest.raises(drmg.DrmgError, match="No such file"):
        drmg.load(tmp_path / "absent.drmg")


def test_damaged_bytes_are_refused_or_harmless(things, tmp_path):
    path = tmp_path / "run.drmg"
    rng = np.random.default_rng(0)
    run = things["certified"]
    drmg.save(run, path)
    whole = path.read_bytes()
    refused = 0
    for trial in range(300):
        damaged = bytearray(whole)
        place = rng.integers(len(whole))
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged if trial % 5 else whole[:place])
        try:
            loaded = drmg.load(path)
        except drmg.DrmgError:
            refused += 1
        else:
            assert_same(loaded, run)
    assert refused > 200


def mutated(members, rng):
    """One array or one value changed, in a file that is otherwise sound."""
    name = rng.choice(sorted(members)) if rng.random() < 0.6 else "drmg.json"
    if name != "drmg.json":
        array = np.load(io.BytesIO(members[name]))
        if array.size and rng.random() < 0.75:
            extremes = [np.nan, np.inf, 1e300] if array.dtype.kind == "f" else [2**31 - 1, -(2**31)]
            array.flat[rng.integers(array.size)] = rng.choice([-1, 0, 1, 2, 3, 5, 1000, *extremes])
        else:
            array = [array[:-1], array[None], np.concatenate([array, array]), array.astype("f4")][rng.integers(4)]
        return members | {name: npy(array)}
    tree = json.loads(members[name])
    places = []
    waiting = [tree]
    while waiting:
        node = waiting.pop()
        for key in node if isinstance(node, dict) else range(len(node)):
            places.append((node, key))
            waiting += [node[key]] * isinstance(node[key], dict | list)
    node, key = places[rng.integers(len(places))]
    values = [None, -1, 0, 1, 3, 10**12, 0.5, "x", True, [], {}, {"$tuple": []}, {"$array": 0}, {"$range": [0, 10**15]}]
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = values[rng.integers(len(values))]
    return members | {name: json.dumps(tree)}


def use(name, loaded, things):
    """Hand it to the kernels. With NUMBA_BOUNDSCHECK=1, an index out of range raises IndexError."""
    game = things["count-game" if name.startswith("count") else "game"]
    if isinstance(loaded, drmg.MarkovGame):
        drmg.solve(loaded, BALL)
    elif name == "live":
        drmg.learn(Corridor(), BALL, episodes=12, resume=loaded)
    else:
        if name in ONLINE:
            drmg.learn(game, BALL, episodes=40 if name == "mornavi" else 60, resume=loaded, **ONLINE[name])
        drmg.evaluate(game, getattr(loaded, "policy", loaded), BALL)


@pytest.mark.parametrize("name", ["game", "policy", "count-game", "count-run", *ONLINE, "live", "q-ftrl", "v-learning"])
def test_only_clear_errors_come_out_of_changed_files(name, things, tmp_path):
    members = members_of(things[name], tmp_path)
    rng = np.random.default_rng(len(name))
    outcomes = set()
    use(name, drmg.load(written(members, tmp_path)), things)
    for _ in range(120):
        try:
            use(name, drmg.load(written(mutated(members, rng), tmp_path)), things)
            outcomes.add("used")
        except drmg.DrmgError:
            outcomes.add("refused")
    assert outcomes == {"used", "refused"}


def test_files_of_format_1_still_open():
    """These files were written once, and must never be written again."""
    game, policy, run = (drmg.load(DATA / f"format-1-{kind}.drmg") for kind in ("game", "policy", "run"))
    assert (list(game.states), game.actions, game.horizon) == (["dry", (1, None)], (("wait", 7),), 2)
    assert policy.act(0, "dry") == (7,)
    # Action 7 pays 1 and stays dry with probability 0.8, less the radius. Nothing else pays.
    for played in (policy, run.policy):
        assert drmg.evaluate(game, played, BALL).values == pytest.approx([1.7])
    assert (run.episodes, run.ball, run.history["episodes"].iloc[-1]) == (30, BALL, 30)
    assert run.certificate.values[0] <= 1.7
    for kind, gap in (("mixture", 0.0001635951), ("replay", 0.5529348)):  # as judged before they were saved
        assert drmg.evaluate(game, drmg.load(DATA / f"format-1-{kind}.drmg"), BALL).gap == pytest.approx(gap)
    assert drmg.load(DATA / "format-1-counts.drmg").population == {"agent": 3}
