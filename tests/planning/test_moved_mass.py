"""What mass earns when a ball moves it to a transition that the model rules out."""

import numpy as np
import oracles
import pytest
from cases import BALLS, TABLE_STYLES, assert_table_values, awkward_game, awkward_table, one_agent_table, uniform_values
from count_cases import SHAPES, random_case

import drmg
from drmg.io.tables import write_table
from drmg.model.errors import ContradictionError

RADII = [0.15, 0.6]


@pytest.mark.parametrize("kind", ["tv", "contamination", "kl"])
@pytest.mark.parametrize("style", TABLE_STYLES)
def test_tables_agree_with_the_definition(style, kind):
    for seed in range(3 if style == "many" else 12):
        case = awkward_table(seed, style)
        assert case.game.fixed_rewards == case.table.fixed_rewards == (style == "fixed")
        assert_table_values(
            case, BALLS[kind](RADII), lambda agent, key, p, v, _: oracles.worst_value(kind, p, v, RADII[agent])
        )


@pytest.mark.parametrize("kind", ["tv", "contamination"])
@pytest.mark.parametrize("style", TABLE_STYLES)
def test_the_worst_model_attains_the_value(style, kind):
    for seed in range(6):
        game = awkward_table(seed, style).game
        plan = drmg.solve(game, BALLS[kind](RADII))
        check = drmg.evaluate(game, plan.policy, BALLS[kind](RADII))
        assert check.gap < 1e-7
        for agent in range(2):
            played = drmg.evaluate(check.worst_model(agent), plan.policy, drmg.TV(0))
            assert played.values[agent] == pytest.approx(plan.values[agent], abs=1e-8)


def games_of_every_kind():
    for seed in range(40):
        yield awkward_game(seed).game
    for seed, style in np.ndindex(6, len(TABLE_STYLES)):
        yield awkward_table(seed, TABLE_STYLES[style]).game
    for fixed_rewards in (True, False):
        for lines in ([(0, 0, 1, 1, 5), (1, 0, 0, 1, -5)], [(0, 0, 0, 0.5, 5), (0, 0, 1, 0.5, 5), (1, 0, 0, 1, -5)]):
            yield drmg.MarkovGame.from_table(one_agent_table(*lines), horizon=3, fixed_rewards=fixed_rewards)


def test_a_table_a_csv_file_and_a_saved_file_keep_the_robust_values(tmp_path):
    ball = drmg.TV(0.3)
    for game in games_of_every_kind():
        settings = {"horizon": game.horizon, "discount": game.discount, "terminal": game.terminal}
        write_table(game.to_table(), tmp_path / "game.csv")
        drmg.save(game, tmp_path / "game.drmg")
        wanted = uniform_values(game, ball)
        assert np.array_equal(uniform_values(drmg.load(tmp_path / "game.drmg"), ball), wanted)
        again = drmg.MarkovGame.from_table(game.to_table(), **settings)
        assert len(again.to_table()) <= len(game.to_table())
        for copy in (again, drmg.load_game(tmp_path / "game.csv", **settings)):
            assert copy.fixed_rewards == game.fixed_rewards
            np.testing.assert_allclose(uniform_values(copy, ball), wanted, atol=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_dense_arrays_with_many_states_agree_with_the_oracle(seed):
    rng = np.random.default_rng(seed)
    states = 24
    transitions = rng.dirichlet(np.ones(states), (1, states, 2)) * (rng.random((1, states, 2, states)) < 0.2)
    transitions[..., -1] += 1 - transitions.sum(axis=-1)
    # The poorer a state, the more it pays to arrive there, so that the worst landing is neither extreme.
    wealth = np.linspace(-5, 5, states)
    rewards = wealth[:, None, None] - wealth * rng.uniform(0, 3, (1, 1, states, 2, 1)) + rng.normal(size=states)
    game = drmg.MarkovGame.from_arrays(transitions, rewards, horizon=3)
    full = (3, states, 2, states)
    arrays = np.broadcast_to(transitions, full), np.broadcast_to(rewards, (1, *full))
    wanted, _ = oracles.evaluate(*arrays, np.full(full[:3], 0.5), "tv", [0.2], "cce")
    np.testing.assert_allclose(uniform_values(game, drmg.TV(0.2)), wanted.T, atol=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_no_world_inside_the_ball_is_worse_than_the_guarantee(seed):
    """A cart may slip off the ledge, and then pays the 100 that driving off it costs."""
    lines = [
        ("ledge", "creep", "ledge", 1, 1),
        ("ledge", "inland", "field", 1, 0),
        ("ledge", "jump", "gorge", 1, -100),
        ("field", "creep", "field", 0.7, 0.5),
        ("field", "creep", "ledge", 0.3, 0.25),
    ]
    settings = {"horizon": 5, "initial": "ledge", "terminal": ["gorge"]}
    plan = drmg.solve(drmg.MarkovGame.from_table(one_agent_table(*lines), **settings), drmg.TV(0.02))
    slip = 0.02 if seed == 0 else np.random.default_rng(seed).uniform(0, 0.02)
    slippery = [(*line[:3], line[3] * (1 - slip), line[4]) for line in lines]
    slippery += [(*line[:2], "gorge", line[3] * slip, -100) for line in lines]
    world = drmg.MarkovGame.from_table(one_agent_table(*slippery), **settings)
    value = drmg.evaluate(world, plan.policy, drmg.TV(0)).values[0]
    assert plan.values[0] <= value + 1e-9
    if seed == 0:
        assert plan.values[0] == pytest.approx(value)


def test_cliff_walking_agrees_with_the_definition():
    gymnasium = pytest.importorskip("gymnasium")
    name = max(name for name in gymnasium.registry if name.startswith("CliffWalking-"))
    env = gymnasium.make(name)
    lines = [
        oracles.Line(step, state, (action,), int(following), chance, (reward,))
        for step, state, action in np.ndindex(4, 47, 4)
        for chance, following, reward, _ in env.unwrapped.P[state][action]
    ]
    wanted = oracles.Table(lines).uniform_values(0, lambda key, p, v, _: oracles.worst_value("tv", p, v, 0.1))
    game = drmg.adapters.from_gymnasium(env, horizon=4)
    np.testing.assert_allclose(uniform_values(game, drmg.TV(0.1))[:, 0], [wanted[state] for state in range(48)])
    # A single safe step can still end at the foot of the cliff.
    one_step = drmg.adapters.from_gymnasium(env, horizon=1)
    assert drmg.solve(one_step, drmg.TV(0.1)).values[0] == pytest.approx(0.9 * -1 + 0.1 * -100)


def test_a_reward_declared_for_only_some_agents_is_not_dropped():
    frame = one_agent_table((0, 0, 0, 1, 1), (0, 0, 1, 0, -100), action_b=0, reward_b=[1, np.nan])
    frame = frame.rename(columns={"action": "action_a", "reward": "reward_a"})
    with pytest.raises(drmg.DrmgError, match="has the entry nan"):
        drmg.MarkovGame.from_table(frame, horizon=1)
    game = drmg.MarkovGame.from_table(frame.assign(reward_a=[1, np.nan]), horizon=1)
    assert drmg.solve(game, drmg.TV(0.1)).values == pytest.approx([1, 1])


def test_fixed_rewards_may_be_declared_and_are_checked():
    frame = one_agent_table(("a", "stay", "a", 1, 2), ("a", "leave", "b", 1, -8))
    for fixed_rewards, value in ((True, 2), (None, 1), (False, 1)):
        game = drmg.MarkovGame.from_table(frame, horizon=1, fixed_rewards=fixed_rewards)
        assert drmg.solve(game, drmg.TV(0.1)).values[0] == pytest.approx(value)
    with pytest.raises(ContradictionError, match="state 'a', action 'go' differ in reward"):
        drmg.MarkovGame.from_table(frame.assign(action="go", probability=0.5), horizon=1, fixed_rewards=True)


@pytest.mark.parametrize("number", range(len(SHAPES)))
def test_a_count_game_with_few_rewards_given_equals_the_game_by_joint_action(number, tmp_path):
    case = random_case(number, SHAPES[number])
    rng = np.random.default_rng(number)

    def transitions(state, counts):
        chance = rng.random(len(counts)).round()
        return {state: chance, (state + 1) % 4: 1 - chance}

    def rewards(state, counts):
        return {target: rng.normal(size=counts.shape) for target in (state, (state + 1) % 4, 0)}

    actions = dict(zip(case.game.agents, case.game.actions, strict=True))
    game = drmg.CountGame.from_functions(
        transitions, rewards, agents=case.game.population, actions=actions, states=4, horizon=3
    )
    ball = drmg.TV(0.2)
    wanted = uniform_values(game.by_joint_action(), ball)
    drmg.save(game, tmp_path / "game.drmg")
    for copy in (game, drmg.load(tmp_path / "game.drmg")):
        np.testing.assert_allclose(uniform_values(copy, ball)[:, case.kinds], wanted, atol=1e-9)
