"""Online learning that starts from a log."""

import numpy as np
import pandas as pd
import pytest
from validity import Live

import drmg
from drmg.model.environment import Observation
from drmg.training.episodes import tell

BALL = drmg.TV(0.1)
GAME = drmg.load_game("random", states=5, actions=2, horizon=4, terminal=True)


class Corridor:
    """States are tuples, and the walls forbid some moves."""

    agents = ("walker",)
    actions = (("back", "stay", "on"),)
    horizon = 4
    reward_range = (0, 1)

    def reset(self, seed):
        self.rng = np.random.default_rng(seed)
        self.place = 0
        return self.seen([])

    def step(self, joint_action):
        self.place += (self.actions[0].index(joint_action[0]) - 1) * int(self.rng.random() < 0.8)
        return self.seen([float(self.place == 2)])

    def seen(self, rewards):
        return Observation((self.place, "hall"), rewards, legal=[self.actions[0][self.place == 0 : 4 - self.place]])


def counted(learner):
    layout = learner.space.layout
    rows = learner.counts.tally.rows
    pairs = zip(*learner.counts.outcomes(layout.row_count), strict=True)
    return {
        (layout.describe_row(row), layout.states[rows.next_state[k]], *rows.reward[k]): rows.weight[k]
        for row, k in pairs
    }


def test_a_log_saves_episodes_and_the_certificate_holds():
    settings = {"target_gap": 0.2, "min_probability": 0.1}
    cold = drmg.learn(GAME, BALL, **settings)
    warm = drmg.learn(GAME, BALL, log=drmg.play(GAME, episodes=3 * cold.episodes), **settings)
    assert warm.episodes < cold.episodes / 2
    assert drmg.evaluate(GAME, warm.policy, BALL).gap <= warm.certificate.gap <= 0.2
    assert "logged actions knew nothing" in " ".join(warm.certificate.assumptions)


@pytest.mark.parametrize("stationary", [True, False])
def test_a_saved_log_restores_the_counts_of_a_masked_environment(tmp_path, stationary):
    first, second = (drmg.Learner(BALL, Corridor(), stationary=stationary) for _ in range(2))
    for seed in range(100):
        seen = (corridor := Corridor()).reset(seed)
        first.start(seen.state, seen.legal)
        while not first.episode_over:
            tell(first, corridor.step(first.act()))
    drmg.write_table(first.log(), tmp_path / "log.csv")
    second.add_log(tmp_path / "log.csv")
    for place in range(3):  # meeting a state gives it back its label and its legal actions
        (corridor := Corridor()).place = place
        second.start(corridor.seen([]).state, corridor.seen([]).legal)
    assert counted(second) == counted(first)


def test_a_run_does_not_replay_the_episodes_of_its_own_log():
    seeds = []

    class Watched(Corridor):
        def reset(self, seed):
            seeds.append(seed)
            return super().reset(seed)

    first = drmg.learn(Watched(), BALL, episodes=50)
    second = drmg.learn(Watched(), BALL, episodes=50, log=first.log)
    assert len(set(seeds)) == len(seeds) == 101  # one reset checks that the log is of this environment
    assert second.samples == 400


@pytest.mark.parametrize("game", [GAME, Corridor()])
def test_a_run_that_began_with_a_log_resumes(game, tmp_path):
    log = drmg.play(game, episodes=50) if game is GAME else drmg.learn(game, BALL, episodes=50).log
    whole = drmg.learn(game, BALL, episodes=200, log=log)
    drmg.learn(game, BALL, episodes=60, log=log, checkpoint=tmp_path / "run.drmg")
    resumed = drmg.learn(game, BALL, episodes=200, log=log, resume=tmp_path / "run.drmg")
    assert resumed.samples == whole.samples
    # A live run goes on with fresh seeds.
    assert resumed.certificate.gap == pytest.approx(whole.certificate.gap, rel=1e-9 if game is GAME else 0.1)
    with pytest.raises(drmg.DrmgError, match="the log changed"):
        drmg.learn(game, BALL, episodes=200, resume=tmp_path / "run.drmg")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.assign(reward_a=log.reward_a / 2), "the game says"),
        (lambda log: log.replace({"state": {1: 9}, "next_state": {1: 9}}), "9 is not a state of the game"),
        (lambda log: log.assign(action_b=7), "not a legal joint action"),
        (lambda log: log.assign(terminated=log.terminated | (log.step == 3)), "not terminal in the game"),
        (lambda log: log.drop(columns=["action_b", "reward_b"]), "different agents"),
    ],
)
def test_a_log_of_another_game_is_refused_and_leaves_nothing(change, message):
    learner = drmg.Learner(BALL, GAME)
    with pytest.raises(drmg.DrmgError, match=message):
        learner.add_log(change(drmg.play(GAME, episodes=100)))
    assert learner.counts.samples == learner.stream_offset == 0


def test_agents_are_matched_by_name_and_rounded_rewards_by_the_game():
    log = drmg.play(GAME, episodes=100)
    (plain, other) = (drmg.Learner(BALL, GAME) for _ in range(2))
    plain.add_log(log)
    other.add_log(log[log.columns[::-1]].round(8))
    assert counted(plain) == counted(other)
    assert plain.counts.samples == len(log)


def test_a_chain_of_warm_starts_never_repeats_a_seed():

    class Watched(Live):
        def reset(self, seed):
            seeds.append(seed)
            return super().reset(seed)

    seeds = []
    log = None
    environment = Watched(drmg.load_game("random", states=3))
    for _ in range(4):
        log = drmg.learn(environment, drmg.KL(0.1), episodes=30, log=log).log
    assert len(set(seeds)) == len(seeds) >= 120


def test_a_live_learner_refuses_a_log_whose_endings_are_unmarked():
    learner = drmg.Learner(drmg.KL(0.1), actions={"a": [0]}, horizon=2, reward_range=(1, 2))
    step = {"episode": [0], "step": [0], "state": ["s"], "action_a": [0], "reward_a": [1.0], "next_state": ["end"]}
    with pytest.raises(drmg.DrmgError, match="add a terminated column"):
        learner.add_log(pd.DataFrame(step))


def test_a_log_that_names_its_states_in_another_way_is_refused():
    game = drmg.load_game("random", states=3)
    log = drmg.play(game, episodes=500)
    log[["state", "next_state"]] += 100
    with pytest.raises(drmg.DrmgError, match="the log has none of them"):
        drmg.learn(Live(game), drmg.KL(0.1), target_gap=100, log=log)
