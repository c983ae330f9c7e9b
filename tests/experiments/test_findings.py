"""The shipped experiments, with fewer seeds and settings, and what they find."""

import math

import pandas as pd
import pytest
from scipy.optimize import brentq
from study_folders import filled

import drmg
from drmg.experiments import reproducing


@pytest.fixture
def reproduce(tmp_path, monkeypatch):
    def run(name, shrink):
        study = reproducing.shipped_study(name)
        shrink(study)
        monkeypatch.setattr(reproducing, "shipped_study", lambda _: study)
        filled(tmp_path / name, study)
        made = drmg.experiments.reproduce(name, tmp_path)
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert pd.read_csv(tmp_path / f"{name}.csv").shape == made.data.shape
        return made

    return run


def kl_from_risky(chance):
    return chance * math.log(chance / 0.8) + (1 - chance) * math.log((1 - chance) / 0.2)


def best_road(ball, radius):
    """The cooperative game's robust value, and the risky road's, by hand."""
    if ball == "TV":
        risky = max(0.8 - radius, 0)
        safe = 0.6 * (1 - radius)
    else:
        risky = brentq(lambda chance: kl_from_risky(chance) - radius, 1e-9, 0.8)
        safe = 0.6
    return max(risky, safe), risky


def test_cooperative_learners_reach_the_robust_value_and_pass_the_baseline_at_the_crossover(reproduce):
    made = reproduce("cooperative", lambda study: study.update(seeds=1))
    for run in made.data.itertuples():
        best, risky = best_road(run.ball, run.radius)
        assert run.value == pytest.approx(risky if run.algorithm.startswith("Multi") else best, abs=1e-8)
    assert kl_from_risky(0.6) == pytest.approx(0.10465, abs=1e-5)
    for ball, crossover in (("TV", 0.5), ("KL", kl_from_risky(0.6))):
        radii = made.data.query("ball == @ball")["radius"].unique()
        assert made.numbers[ball]["crossover"] == pytest.approx(crossover, abs=1e-7)
        assert made.numbers[ball]["robust_ahead"] == [radius for radius in radii if radius > crossover]
        assert made.numbers[ball]["baseline_ahead"] == []


def test_general_sum_learners_reach_the_equilibrium_value_but_optimism_can_miss_the_best(reproduce):
    def shrink(study):
        study["seeds"] = 1
        study["grid"][2]["seeds"] = 5
        for grid in study["grid"][:2]:
            grid["radii"] = grid["radii"][::2]

    numbers = reproduce("general-sum", shrink).numbers
    for ball in ("TV", "KL"):
        mornavi, certified, baseline = numbers[ball]["largest_error"].values()
        assert max(mornavi, certified) < 0.01 < 0.03 < baseline
        assert min(numbers[ball]["robust_ahead"]) > numbers[ball]["crossover"]
    mornavi, certified = numbers["chicken"].values()
    assert mornavi["gap"] < 0.01 < mornavi["equilibrium_value"] - mornavi["value"]
    assert certified["value"] == pytest.approx(certified["equilibrium_value"], abs=1e-6)


def test_support_shift_makes_regret_linear_and_keeps_the_certificate_open(reproduce):
    def shrink(study):
        study["seeds"] = 1
        study["grid"][0]["episodes"] = 20_000
        study["grid"][1]["episodes"] = 300_000

    numbers = reproduce("support-shift", shrink).numbers
    shift = numbers["shift"]
    failure = numbers["failure"]
    assert min(shift["regret_slope"].values()) > 0.85 > 0.3 > max(failure["regret_slope"].values())
    assert shift["certificate"] > 0.2 > 0.02 > failure["certificate"]
    assert shift["shortfall"] > 0.1 > 1e-9 > failure["shortfall"]
    assert "never reached state 'bad'" in shift["explanation"]
    assert failure["explanation"] == ""


def test_mornavis_shortfall_is_sublinear_in_episodes_and_grows_with_the_joint_actions(reproduce):
    def shrink(study):
        study.update(seeds=1, episodes=20_000)
        for grid in study["grid"]:
            del grid["games"]["vary"]["actions"][-1]

    slopes = reproduce("joint-actions", shrink).numbers["team shortfall"]["f-MORNAVI (unscaled bonus)"]
    assert 0.4 < slopes["episodes"] < 0.8
    assert 0.5 < slopes["joint_actions"] < 1.1


def test_one_agent_with_all_the_joint_actions_learns_as_the_team_does():
    team, single = (
        drmg.learn(drmg.load_game("joint-actions", **size), drmg.TV(0.1), episodes=3000, algorithm="mornavi").history
        for size in ({"actions": 3}, {"agents": 1, "actions": 9})
    )
    values = [history.filter(like="value_").iloc[:, 0] for history in (team, single)]
    assert values[0].tolist() == pytest.approx(values[1].tolist())
    assert values[0].nunique() == 2
    assert single["regret"].iloc[-1] > team["regret"].iloc[-1] > 0


def test_samples_grow_with_horizon_and_states_and_fall_with_the_radius(reproduce):
    def shrink(study):
        horizons, states, radii = (grid["games"]["vary"] for grid in study["grid"])
        horizons["horizon"] = [3, 4, 6]
        states["states"] = [4, 16]
        horizons["seed"] = states["seed"] = radii["seed"] = [0, 1]

    numbers = reproduce("scaling", shrink).numbers
    assert (numbers["horizon"]["the bound"], numbers["states"]["the bound"]) == pytest.approx((4, 1))
    assert numbers["states"]["f-MORNAVI (bonus × 0.001)"] > 1.5  # the bonus's S / N term, not the bound's leading one
    for name in ("certified", "f-MORNAVI (bonus × 0.001)"):
        assert numbers["horizon"][name] > 2
        assert numbers["radius"][name] < 0
        assert numbers[name]["out_of_budget"] == 0
    assert numbers["certified"]["gap_above_target"] == 0


def test_a_figure_that_is_someone_elses_is_not_overwritten(tmp_path):
    (tmp_path / "scaling.png").write_text("mine")
    with pytest.raises(drmg.DrmgError, match="did not write it"):
        drmg.experiments.reproduce("scaling", tmp_path)
