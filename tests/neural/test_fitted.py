"""The fitted learner, on short runs. benchmarks/fitted.py has the long ones."""

import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from continuous_problems import mean_return, ridge
from scipy.optimize import minimize_scalar

import drmg
from drmg.model.environment import Observation
from drmg.model.errors import ContradictionError, DrmgWarning

torch = pytest.importorskip("torch")

BALL = drmg.KL(0.1)
BRIEFLY = {"steps": 600, "evidence": 0}


def alike(first, second):
    pairs = zip(first.layers, second.layers, strict=True)
    return all(np.array_equal(one, other) for pair in pairs for one, other in zip(*pair, strict=True))


def gamble(state, actions, rng):
    """The bet pays 0 or 1, with a mean of 0.6."""
    return (rng.random(),), 0.5 if actions[0] == "hold" else float(rng.random() < 0.6)


def casino():
    return drmg.Simulator.from_function(
        gamble, initial=(0.5,), actions=[["hold", "bet"]], horizon=2, reward_range=(0, 1)
    )


@pytest.fixture(scope="module")
def ponds_run():
    return drmg.learn(drmg.load_game("ponds"), BALL, steps=5000, evidence=1000)


def test_the_exact_evaluator_finds_the_policy_good_and_the_evidence_true(ponds_run):
    grid = drmg.load_game("ponds", grid=21)
    truth = drmg.evaluate(grid, ponds_run.policy, BALL)
    assert ponds_run.algorithm == "fitted"
    assert truth.gap < 0.3 * drmg.evaluate(grid, drmg.Policy.uniform(grid.layout), BALL).gap
    assert (0.5 * truth.values < ponds_run.certificate.values).all()
    assert (ponds_run.certificate.values < truth.values).all()
    assert ponds_run.certificate.estimate.values == pytest.approx(truth.values, rel=0.1)
    assert (ponds_run.gains_found.low < truth.gains + 0.05 * truth.values).all()
    assert "Lower estimate" in str(ponds_run)


@pytest.mark.parametrize(
    ("ball", "choice"),
    [(drmg.KL(0), "bet"), (BALL, "hold"), (drmg.ChiSquare(0.3), "hold"), (drmg.TV(0.25, support="nominal"), "hold")],
)
def test_the_ball_decides_whether_to_bet(ball, choice):
    policy = drmg.learn(casino(), ball, steps=3000, evidence=0).policy
    assert policy.distribution(0, (0.5,)).get((choice,), 0) > 0.8


def test_quantiles_are_valued_as_the_dual_of_kl_says():
    from drmg.uncertainty.quantiles import worst_losses

    rng = np.random.default_rng(0)
    chances, values = rng.dirichlet(np.ones(8)), rng.normal(size=(8, 11)).astype(np.float32)
    for own, loss in zip(values.T, worst_losses(BALL, 0.1, chances, values, np.zeros(11)), strict=True):
        dual = minimize_scalar(lambda t, own=own: t * (np.log(chances @ np.exp(-own / t)) + 0.1), bounds=(0.1, 50))
        assert loss == pytest.approx(-dual.fun - chances @ own, abs=1e-5)


def test_a_best_response_exposes_a_policy_that_has_hardly_learned(monkeypatch):
    from drmg.neural import fitting

    # The actor is taught the worst play, so that its critic is sound and its policy is not.
    equilibria = fitting.equilibria
    monkeypatch.setattr(fitting, "equilibria", lambda q_values, *rest: equilibria(-q_values, *rest))
    run = drmg.learn(casino(), drmg.KL(0), steps=6000, evidence=4000)
    assert run.policy.act(0, (0.5,), 0) == ("hold",)
    assert 0 < run.gains_found.low[0] < 0.2 < run.gains_found.high[0] + 0.02


def test_a_seed_repeats_a_run_and_leaves_pytorch_alone():
    before = torch.get_rng_state()
    first, again, other = (drmg.learn(ridge(), BALL, seed=seed, **BRIEFLY).policy for seed in (1, 1, 2))
    assert alike(first, again)
    assert not alike(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_a_run_that_is_stopped_and_resumed_is_the_same_run(tmp_path):
    game = drmg.load_game("ponds", grid=6)
    settings = {"algorithm": "fitted", "steps": 1500, "evidence": 30, "judge": False}

    def stop(episodes, *_):
        if episodes > 60:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        drmg.learn(game, BALL, checkpoint=tmp_path / "run", progress=stop, **settings)
    assert drmg.load(tmp_path / "run").samples < 1500
    resumed, whole = drmg.learn(game, BALL, resume=tmp_path / "run", **settings), drmg.learn(game, BALL, **settings)
    assert alike(resumed.policy, whole.policy)
    assert resumed.certificate.statement == whole.certificate.statement


def test_a_live_run_resumes_with_its_steps():
    def stop(episodes, *_):
        if episodes > 20:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as stopped:
        drmg.learn(ridge(), BALL, progress=stop, **BRIEFLY)
    earlier = stopped.value.run
    resumed = drmg.learn(ridge(), BALL, resume=earlier, **BRIEFLY)
    assert len(earlier.log) < 600 <= len(resumed.log) == resumed.samples
    pd.testing.assert_frame_equal(resumed.log.head(len(earlier.log)), earlier.log)


def test_a_saved_policy_acts_without_pytorch(ponds_run, tmp_path):
    drmg.save(ponds_run, tmp_path / "run")
    loaded = drmg.load(tmp_path / "run")
    assert str(loaded) == str(ponds_run)
    assert alike(loaded.policy, ponds_run.policy)
    code = (
        "import sys; sys.modules['torch'] = None; import drmg; "
        "print(drmg.load('run').policy.act(3, [0.31, 0.77], 0), flush=True); "
        "drmg.learn(drmg.load_game('ponds'), drmg.KL(0))"
    )
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout.strip() == str(ponds_run.policy.act(3, (0.31, 0.77), 0))
    assert 'pip install "drmg[neural]"' in done.stderr


def test_illegal_actions_are_never_played():
    def legal(state):
        return [["hold", "bet"] if state[0] < 0.5 else ["hold"]]

    def step(state, actions, rng):
        assert actions[0] in legal(state)[0]
        return (rng.random(),), float(actions[0] == "bet")

    world = drmg.Simulator.from_function(step, initial=(0.1,), actions=legal, horizon=4, reward_range=(0, 1))
    policy = drmg.learn(world, drmg.KL(0), steps=1000).policy
    assert mean_return(world, policy) == pytest.approx(2.5, abs=0.2)
    assert policy.act(1, (0.9,), legal=[["hold"]]) == ("hold",)
    with pytest.raises(drmg.DrmgError, match="legal="):
        policy.act(1, (0.9,))


def test_rewards_and_states_of_any_scale_give_the_same_play():
    def step(state, actions, rng):
        return (1e6 + 1e3 * rng.random(),), 1e-5 * (1 + (actions[0] == (state[0] > 1e6 + 500)))

    world = drmg.Simulator.from_function(step, initial=(1e6,), actions=[[0, 1]], horizon=5)
    run = drmg.learn(world, drmg.KL(0), steps=2000)
    assert [run.policy.act(2, [1e6 + each], 0) for each in (200, 800)] == [(0,), (1,)]
    assert run.certificate is None
    assert "reward_range" in run.why_unproved


def test_with_no_horizon_the_policy_is_stationary_and_the_guarantee_true():
    world = ridge(horizon=math.inf, discount=0.8)
    run = drmg.learn(world, drmg.KL(0), steps=3000, evidence=500)
    assert run.policy.distribution(0, (0.2,)) == run.policy.distribution(10**6, (0.2,))
    log = drmg.play(world, run.policy, episodes=500, episode_length=40)
    earned = (log.filter(regex="^reward").iloc[:, 0] * 0.8**log.step).sum() / 500
    assert 0.85 * earned < run.certificate.values[0] < earned
    assert earned > 3.6  # staying put earns at most 3.5


def test_a_log_file_gives_a_policy_that_fresh_play_can_certify(tmp_path):
    world = ridge()
    drmg.write_table(drmg.play(world, episodes=300), tmp_path / "log.csv")
    run = drmg.learn_offline(tmp_path / "log.csv", drmg.KL(0), horizon=20, reward_range=(0, 1), rounds=150)
    assert (run.algorithm, run.certificate) == ("fitted", None)
    proof = drmg.certify(world, run.policy, drmg.KL(0), episodes=300)
    assert 1.3 * mean_return(world) < proof.values[0] < mean_return(world, run.policy, 500)


def test_from_a_log_no_action_is_taken_on_a_guess():
    rng = np.random.default_rng(0)
    states = rng.random(2000)
    # Action 1 pays best, but the logger takes it only in low states.
    actions = np.where(states < 0.5, rng.integers(2, size=2000), 0)
    log = pd.DataFrame({"episode": range(2000), "step": 0, "state": states, "action": actions, "reward": actions})
    log["next_state"] = None
    policy = drmg.learn_offline(log, drmg.KL(0), horizon=1, reward_range=(0, 1), rounds=50).policy
    assert [policy.act(0, state, 0) for state in (0.2, 0.9)] == [(1,), (0,)]


def test_the_critic_takes_a_network_of_your_own():
    layers = []

    def network(inputs):
        layers.append(torch.nn.Linear(inputs, 7))
        layers.append(layers[0].weight.detach().clone())
        return torch.nn.Sequential(layers[0], torch.nn.Tanh())

    drmg.learn(ridge(), BALL, network=network, device="cpu", **BRIEFLY)
    assert not torch.equal(layers[0].weight, layers[1])


@pytest.mark.parametrize(
    ("ball", "settings", "message"),
    [
        (BALL, {"network": lambda inputs: inputs}, "torch.nn.Module"),
        (BALL, {"device": "abacus"}, "abacus"),
        (BALL, {"equilibrium": "nash"}, "'cce' or 'ce'"),
        (BALL, {"target_gap": 0.1}, "proves nothing about its gap"),
        (drmg.Wasserstein(0.1), {}, "such as TV or KL"),
    ],
)
def test_what_it_cannot_do_is_refused(ball, settings, message):
    with pytest.raises(drmg.DrmgError, match=message):
        drmg.learn(ridge(), ball, **settings, **BRIEFLY)


def test_a_reward_outside_the_declared_range_stops_the_run():
    with pytest.raises(drmg.DrmgError, match="reward_range"):
        drmg.learn(ridge(reward_range=(0, 0.5)), BALL, **BRIEFLY)


def test_stress_plays_both_policies_in_each_variant():
    class Fixed(drmg.Policy):
        agents, horizon = ridge().agents, 20

        def __init__(self, move):
            self.move = move

        def play_at(self, step, state):
            return {(self.move,): 1.0}

    variants = {"calm": ridge(0.0), "stormy": ridge(0.2)}
    result = drmg.stress(ridge(), Fixed(0), BALL, variants=variants, ordinary=Fixed(1), episodes=50)
    table = result.table.set_index(["variant", "policy"])
    climbing = sum(0.7 - 0.1 * step for step in range(7))
    assert table.loc["calm", "value"].tolist() == pytest.approx([14, climbing, 14 - climbing])
    assert table.loc[("stormy", "given"), "high"] < table.loc[("as it is", "given"), "low"]
    assert "stormy" in str(result)
    with pytest.raises(drmg.DrmgError, match="variants"):
        drmg.stress(ridge(), Fixed(0), BALL)


class Hidden:
    """Its luck comes from a generator that cannot be read."""

    agents, actions, horizon, reward_range = ("a",), ((0, 1),), 3, (0, 1)

    def __init__(self, start, noise):
        self.start, self.noise = start, noise
        self.source = torch.Generator()

    def reset(self, seed):
        self.source.manual_seed(seed)
        self.place = 0.5 + self.start * torch.rand(1, generator=self.source).item()
        return Observation((self.place,))

    def step(self, actions):
        self.place += 0.1 * actions[0] + self.noise * torch.rand(1, generator=self.source).item()
        return Observation((self.place,), [0.5])


@pytest.mark.parametrize(("start", "noise", "told"), [(0, 0, True), (0, 1, False), (1, 1, False)])
def test_only_a_deterministic_environment_is_called_so(start, noise, told, recwarn):
    drmg.learn(Hidden(start, noise), BALL, algorithm="fitted", steps=150, evidence=0)
    assert any("does nothing" in str(each.message) for each in recwarn) == told


@pytest.mark.parametrize("copies", [None, "sync", "vector_entry_point"])
def test_cartpole_is_learned_by_default_and_called_deterministic(copies):
    gymnasium = pytest.importorskip("gymnasium")
    env = gymnasium.make_vec("CartPole-v1", 4, copies) if copies else gymnasium.make("CartPole-v1")
    world = drmg.adapters.from_gymnasium(env, horizon=100, reward_range=(0, 1))
    if copies:  # it draws new starts for copies that are over, which looks like luck
        run = drmg.learn(world, drmg.KL(0), steps=4000, evidence=0)
    else:
        with pytest.warns(DrmgWarning, match="does nothing"):
            run = drmg.learn(world, BALL, steps=4000, evidence=0)
    assert mean_return(world, run.policy, 20) > 2 * mean_return(world, None, 20)
    assert run.policy.act(0, np.zeros(4, np.float32)) in [(0,), (1,)]
    steps = run.log.groupby("episode")
    assert (steps.state.shift(-1).dropna() == run.log.next_state[steps.cumcount(ascending=False) > 0]).all()


def test_the_command_learns_and_stresses(tmp_path):
    def command(words):
        done = subprocess.run(
            [sys.executable, "-m", "drmg", *words.split()], cwd=tmp_path, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return " ".join(done.stdout.split())

    assert "no certificate of the gap" in command("learn ponds --kl 0.1 --episodes 80 --out learned")
    command("stress ponds learned --kl 0.1 --variant same=ponds --ordinary learned --episodes 20 --out tested")
    table = pd.read_csv(tmp_path / "tested" / "stress.csv")
    assert table[table.policy == "difference"].value.tolist() == [0] * 4


def test_a_guarantee_in_an_estimated_game_says_that_it_is_of_the_estimate():
    rules = {"initial": 0, "actions": [[0, 1]], "horizon": 2}
    game = drmg.Simulator.from_function(lambda state, actions, rng: (int(rng.integers(2)), state), **rules).estimate()
    run = drmg.learn(game, BALL, algorithm="fitted", steps=200, judge=False)
    assert f"the game is exactly {game.caveat}" in run.certificate.statement


def walk(state, actions, rng):
    return ("cliff", -10.0) if actions[0] == "jump" else ((rng.random(),), 1.0)


@pytest.mark.parametrize(("fixed", "value"), [(False, -0.271), (True, 2.71)])
def test_mass_that_is_moved_off_a_cliff_pays_for_the_fall(fixed, value):
    """Each step keeps 0.9 of the mass. The rest ends, and earns -10, or the walk's own 1 if rewards are fixed."""
    path = drmg.Simulator.from_function(
        walk, initial=(0.5,), actions=[["walk", "jump"]], horizon=3, terminal=["cliff"], reward_range=(-10, 1)
    )
    run = drmg.learn(path, drmg.TV(0.1), algorithm="fitted", steps=2000, evidence=300, fixed_rewards=fixed)
    assert run.certificate.values[0] <= value
    assert run.certificate.estimate.values[0] == pytest.approx(value, abs=0.3)


def test_rewards_listed_for_impossible_moves_are_not_ignored():
    lines = [(0, "edge", 1, 1.0, 1.0), (0, "edge", 2, 0.0, -100.0), (0, "safe", 1, 1.0, 0.5), (0, "safe", 2, 0.0, 0.5)]
    table = pd.DataFrame(lines, columns=["state", "action", "next_state", "probability", "reward"])
    game = drmg.MarkovGame.from_table(table, horizon=1, initial=0, terminal=[1, 2])
    with pytest.raises(drmg.DrmgError, match="probability 0"):
        drmg.learn(game, drmg.TV(0.1), algorithm="fitted")


def test_fixed_rewards_are_checked_against_the_evidence_and_the_last_policy_is_kept():
    coin = drmg.Simulator.from_function(gamble, initial=(0.5,), actions=[["bet"]], horizon=1, reward_range=(0, 1))
    with pytest.raises(ContradictionError, match="fixed_rewards") as stopped:
        drmg.learn(coin, drmg.TV(0.3), steps=200, fixed_rewards=True)
    unproved = drmg.learn(coin, drmg.TV(0.3), steps=200, fixed_rewards=True, evidence=0)
    assert alike(stopped.value.run.policy, unproved.policy)


def test_later_errors_fade_along_an_episode_and_stop_at_its_end_or_a_shunned_action():
    from drmg.neural.long_waits import later_errors
    from drmg.training.steps import Steps

    episode, step = np.repeat([0, 1], [5, 27]), np.r_[3:8, 0:27]
    errors = np.random.default_rng(0).normal(size=(32, 2))
    found = later_errors(Steps(episode, step, *[None] * 7), errors, np.where(np.arange(32) == 20, 0.0, 0.7), 0.9)
    for first, stop in ((0, 5), (5, 16), (16, 20), (20, 32)):
        for place in range(first, stop):
            expected = sum((0.95 * 0.9) ** (later - place) * errors[later] for later in range(place + 1, stop))
            assert found[place] == pytest.approx(expected)


def test_a_dictionary_in_a_file_gives_the_numbers_of_the_dictionary_itself():
    from drmg.model.vectors import numbers_in

    state = {"x": 0.9, "v": 0.1}
    assert numbers_in(str(state)) == numbers_in(state) == [0.1, 0.9]


def gymnasium_world(step, actions=2):
    """A class whose `step(self, action)` gives the reward and whether play ends. It may set `self.info`."""
    gymnasium = pytest.importorskip("gymnasium")

    class World(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 1, (1,), float)
        action_space = gymnasium.spaces.Discrete(actions)

        def __init__(self):
            self.own = np.random.default_rng(7)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.info = {}
            return np.array([0.5]), {}

        def step(self, action):
            reward, ended = step(self, action)
            return self.np_random.random(1), reward, ended, False, self.info

    return gymnasium, World


def test_copies_that_share_their_luck_do_not_count_as_independent():
    gymnasium, world = gymnasium_world(lambda env, action: (float(env.own.random() < 0.5), False))
    copies = drmg.adapters.from_gymnasium(gymnasium.vector.SyncVectorEnv([world] * 32), horizon=1, reward_range=(0, 1))
    run = drmg.learn(copies, drmg.KL(0), algorithm="fitted", steps=40, evidence=320)
    drawn = copies.env.unwrapped.envs[0].own.bit_generator.state
    stream = np.random.default_rng(7)
    assert all(stream.random() >= 0 and stream.bit_generator.state != drawn for _ in range(320))
    assert 0.35 < run.certificate.values[0] < 0.5


def test_an_idle_copy_takes_only_legal_actions():
    def step(env, action):
        assert env.info.get("action_mask", np.ones(3))[action]
        env.info = {"action_mask": np.int8(np.arange(3) != env.np_random.integers(3))}
        return action / 2, env.np_random.random() < 0.2

    gymnasium, world = gymnasium_world(step, actions=3)
    copies = drmg.adapters.from_gymnasium(gymnasium.vector.SyncVectorEnv([world] * 4), horizon=8, reward_range=(0, 1))
    assert drmg.learn(copies, drmg.KL(0), algorithm="fitted", steps=300).samples >= 300


def test_the_time_limit_of_a_vector_environments_copies_is_seen():
    gymnasium, world = gymnasium_world(lambda env, action: (1.0, False))
    copies = gymnasium.vector.SyncVectorEnv([lambda: gymnasium.wrappers.TimeLimit(world(), 5)] * 2)
    with pytest.raises(drmg.DrmgError, match="5"):
        drmg.adapters.from_gymnasium(copies, horizon=20, reward_range=(0, 1))


@pytest.mark.parametrize("ending", [0.0, 0.02])
def test_the_estimate_allows_for_steps_past_a_time_limit(ending):
    gymnasium, world = gymnasium_world(lambda env, action: (1.0, env.np_random.random() < ending))
    limited = gymnasium.wrappers.TimeLimit(world(), 20)
    live = drmg.adapters.from_gymnasium(limited, horizon=math.inf, discount=0.95, reward_range=(0, 1))
    estimate = drmg.learn(live, drmg.KL(0), steps=200, evidence=400).certificate.estimate
    truth = 1 / (1 - 0.95 * (1 - ending))
    assert estimate.low[0] < truth <= estimate.high[0] + 1e-9
    assert estimate.values[0] == pytest.approx(truth, rel=0.05)
