import numpy as np
import pytest
from cases import BALLS, awkward_game, random_joint

import drmg
from drmg.plots.learning import learning_figure, plot_gap
from drmg.plots.stress import plot_stress, stress_figure
from drmg.plots.style import new_figure, save_figure


def bridge(agent="walker"):
    """Two planks that each hold with probability 0.9, and a prize of 10 a step on the far side."""
    transitions = np.zeros((4, 1, 4))
    rewards = np.zeros((1, 4, 1))
    transitions[0, 0, [1, 3]] = transitions[1, 0, [2, 3]] = 0.9, 0.1
    transitions[2, 0, 2] = 1
    rewards[0, 2] = 10
    labels = {"states": ["near", "middle", "far", "river"], "agents": [agent], "actions": [["walk"]]}
    return drmg.MarkovGame.from_arrays(transitions, rewards, horizon=3, terminal=["river"], **labels)


def test_a_case_worked_by_hand():
    game = bridge()
    result = drmg.stress(game, drmg.Policy.uniform(game.layout), drmg.TV(0.2))
    given = result.table[result.table["policy"] == "given"]
    assert given["radius"].tolist() == [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4]
    assert given["value_walker"].tolist() == pytest.approx(10 * (0.9 - given["radius"]) ** 2)
    nominal = drmg.stress(game, drmg.Policy.uniform(game.layout), drmg.TV(0.2, support="nominal")).transitions
    assert nominal[["state", "less_likely", "more_likely"]].to_numpy().tolist() == [
        ["middle", "far", "river"],
        ["near", "middle", "river"],
    ]
    expected = [[0.2, 0.9, 0.9 * 0.2 * 10], [0.2, 1, 0.2 * 0.7 * 10]]
    np.testing.assert_allclose(nominal[["moved", "visits", "harm"]], expected)


@pytest.mark.parametrize("kind", BALLS)
@pytest.mark.parametrize("seed", range(6))
def test_the_harms_add_up_to_the_value_lost(kind, seed):
    case = awkward_game(seed)
    result = drmg.stress(case.game, random_joint(case, seed), BALLS[kind](0.15), radii=[0.15, 0])
    given = result.table[result.table["policy"] == "given"]
    changes = result.transitions
    for agent in case.game.agents:
        harms = changes["harm"][changes["agent"] == agent]
        assert harms.sum() == pytest.approx(-np.diff(given[f"value_{agent}"])[0], abs=1e-7)
        assert harms.is_monotonic_decreasing


@pytest.mark.parametrize("notion", ["cce", "ce", "nash"])
def test_each_equilibrium_has_no_gap_at_its_own_radius_only(notion):
    game = drmg.load_game("random")
    ball = drmg.TV([0.4, 0.2])
    uniform = drmg.Policy.uniform(game.layout)
    gaps = drmg.stress(game, uniform, ball, [0, 0.4], notion).table.set_index(["policy", "radius"])["gap"]
    assert max(gaps["ordinary", 0], gaps["robust", 0.4]) < 1e-8
    assert min(gaps["ordinary", 0.4], gaps["robust", 0]) > 0.01
    assert gaps["given", 0.4] == drmg.evaluate(game, uniform, ball, notion).gap


@pytest.mark.parametrize(("radius", "radii"), [(0, None), (0.1, []), (0.1, [2]), (0.1, 0.3), (0.1, [np.nan])])
def test_bad_radii_are_refused(radius, radii):
    game = bridge()
    with pytest.raises(drmg.DrmgError, match="radi"):
        drmg.stress(game, drmg.Policy.uniform(game.layout), drmg.TV(radius), radii)


def test_figures_draw_the_numbers_on_the_axes_given():
    game = bridge()
    (_, (left, right)) = new_figure(2)
    run = drmg.learn(game, drmg.TV(0.1), episodes=100)
    result = drmg.stress(game, run.policy, run.ball, [0, 0.4])
    assert plot_gap(run, left) is left
    assert plot_stress(result, "value_walker", right) is right
    assert left.lines[0].get_ydata().tolist() == run.history["certificate"].tolist()[1:]
    assert right.lines[0].get_ydata() == pytest.approx([8.1, 2.5])


def test_labels_are_not_read_as_mathtext(tmp_path):
    names = [r"$\nonsense{$", "_hidden"]
    game = drmg.MarkovGame.from_arrays(np.ones((1, 1, 1, 1)), np.ones((2, 1, 1, 1)), horizon=2, agents=names)
    run = drmg.learn(game, drmg.TV(0.1), episodes=20)
    curves = learning_figure(run)
    for figure in (curves, stress_figure(drmg.stress(game, run.policy, run.ball))):
        save_figure(figure, tmp_path / "figure.png")
        assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")
    assert "_hidden" in [text.get_text().strip() for text in curves.legends[1].get_texts()]
