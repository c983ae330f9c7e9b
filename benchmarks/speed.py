"""Each job beside its best peer, in one run on one core. It needs the `peers` extra."""

import os
import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

from common import fastest, heading, line, one_thread, run_parts, soccer

# isort: split
import highspy
import numpy as np
import numpy_mornavi
import oracles
import quantecon
from cases import NOTIONS, awkward_payoffs
from mornavi_probe import after_playing, rewards_of
from quantecon.optimize import linprog_simplex, minmax
from scipy import optimize, sparse

import drmg

SHAPES = [(2, 2), (5, 5), (3, 3, 3), (4, 4, 4, 4)]


def storm_sweeps(game, sweeps):
    """Storm's robust value iteration over intervals of ±0.02, on the same rows."""
    import stormpy

    lines = ["@type: MDP", "@parameters", "", "@reward_models", "", "@nr_states", str(len(game.states))]
    lines += ["@nr_choices", str(game.layout.row_count), "@model"]
    for state in game.states:
        lines.append(f"state {state}" + (" init" if state == 0 else " goal" if state % 10 == 5 else ""))
        for action, row in enumerate(range(*game.layout.row_start[state : state + 2])):
            lines.append(f"\taction {action}")
            span = slice(*game.outcome_start[row : row + 2])
            outcomes = sorted(zip(game.next_state[span], game.probability[span], strict=True))
            lines += [f"\t\t{to} : [{p - 0.02:.9f}, {p + 0.02:.9f}]" for to, p in outcomes]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.drn").write_text("\n".join(lines) + "\n")
        model = stormpy.build_model_from_drn[stormpy.Interval](str(Path(folder, "model.drn")))
    goal = stormpy.parse_properties(f'Pmax=? [F<={sweeps} "goal"]')[0]
    mode = stormpy.UncertaintyResolutionMode.ROBUST
    return lambda: stormpy.model_checking(model, goal, uncertainty_resolution_mode=mode)


def sweeps():
    game = drmg.load_game("random", states=10_000, actions=[10], successors=10, horizon=20)
    matrix = sparse.csr_array((game.probability, game.next_state, game.outcome_start.astype(np.int32)))
    values = np.random.default_rng(0).random(10_000)
    unit = 1e9 / (20 * len(game.probability))
    balls = [drmg.TV(0.1), drmg.KL(0.1), drmg.ChiSquare(0.1), drmg.Contamination(0.1)]
    jobs = [lambda ball=ball: drmg.solve(game, ball) for ball in balls]
    storm, *times = fastest(storm_sweeps(game, 20), *jobs)
    floor = 20 * fastest(lambda: matrix @ values, repeats=500)[0]
    heading("Sweep", "ns a transition", "× SciPy's product", "Times as fast as Storm")
    line("SciPy's sparse product", floor * unit, 1, "")
    line("Storm, intervals", storm * unit, storm / floor, 1)
    for ball, seconds in zip(balls, times, strict=True):
        line(f"`solve`, {ball!r}", seconds * unit, seconds / floor, storm / seconds)


def mdps():
    """QuantEcon has no ball, so it always solves the ordinary problem."""
    heading("States × actions × successors, H", "QuantEcon, ns a state and step", "Radius 0, × its time", "TV(0.1)")
    shapes = [(100, 4, 3, 100), (1000, 2, 2, 100), (10_000, 2, 2, 50), (10_000, 4, 3, 50), (100_000, 3, 3, 20)]
    shapes += [(10_000, 10, 10, 20), (2000, 50, 5, 20), (300, 20, 100, 20), (30, 3, 3, 10)]
    for states, actions, successors, horizon in shapes:
        game = drmg.load_game("random", states=states, actions=[actions], successors=successors, horizon=horizon)
        moves = game.probability, game.next_state, game.outcome_start.astype(np.int32)
        matrix = sparse.csr_matrix(moves, (states * actions, states))
        rewards = np.add.reduceat(game.probability * game.reward[:, 0], game.outcome_start[:-1])
        with warnings.catch_warnings(action="ignore"):  # that it has no discount
            peer = quantecon.markov.DiscreteDP(rewards, matrix, 1.0, *np.divmod(np.arange(states * actions), actions))
        induction = partial(quantecon.markov.backward_induction, peer, horizon)
        assert np.allclose(induction()[0][0], drmg.solve(game, drmg.TV(0)).state_values[0, :, 0])
        ours = (partial(drmg.solve, game, drmg.TV(radius)) for radius in (0, 0.1))
        theirs, plain, robust = fastest(induction, *ours, repeats=15)
        shape = f"{states:,} × {actions} × {successors}, {horizon}"
        line(shape, 1e9 * theirs / states / horizon, plain / theirs, robust / theirs)


class NumpyTV(drmg.Ball):
    """`TV(radius, support="nominal")` as a user would write it: the best outcomes give their mass to the worst."""

    depends_on_values_alone = True

    def worst_values(self, rows, radii):
        order = np.argsort(-rows.values, axis=1)
        values = np.take_along_axis(rows.values, order, axis=1)
        masses = np.take_along_axis(rows.probabilities, order, axis=1)
        moved = np.diff(np.minimum(masses.cumsum(axis=1), radii[:, None]), prepend=0, axis=1)
        return ((masses - moved) * values).sum(axis=1) + moved.sum(axis=1) * values[:, -1]


def own_balls():
    heading("10,000 states", "Built-in TV, s", "The same in NumPy, s", "Times as slow")
    for name, actions, successors in (
        ("10 actions, 10 successors", [10], 10),
        ("3×3 actions, 3 successors", [3, 3], 3),
    ):
        game = drmg.load_game("random", states=10_000, actions=actions, successors=successors, horizon=10)
        balls = [drmg.TV(0.1, support="nominal"), NumpyTV(0.1)]
        assert np.allclose(*(drmg.solve(game, ball).values for ball in balls))
        built_in, own = fastest(*(partial(drmg.solve, game, ball) for ball in balls))
        line(name, built_in, own, own / built_in)


def one_shot_games(tables):
    """A game of one step whose states hold these stage games."""
    from drmg.model.layout import Layout

    count, agents, *actions = tables.shape
    names = {"states": range(count), "agents": [str(k) for k in range(agents)], "actions": list(map(range, actions))}
    layout = Layout.from_masks(horizon=1, terminal=np.zeros(count, bool), **names)
    rows = layout.row_count
    rewards = np.moveaxis(tables, 1, -1).reshape(-1, agents).copy()
    return drmg.MarkovGame.from_rows(layout, np.arange(rows + 1), np.zeros(rows, np.int32), np.ones(rows), rewards)


def programs_of(tables, notion):
    """Each game's linear program. Peers get these ready made, with the constraints that are always 0 left out."""
    constraints = [oracles.incentive_constraints(table, notion) for table in tables]
    return [(t.sum(axis=0).ravel(), c[c.any(axis=1)]) for t, c in zip(tables, constraints, strict=True)]


def by_quantecon(programs):
    calls = [
        (welfare, lines, np.zeros(len(lines)), np.ones((1, len(welfare))), np.ones(1)) for welfare, lines in programs
    ]
    return lambda: [linprog_simplex(*call) for call in calls]


def by_highs(programs):
    solver = highspy.Highs()
    models = []
    solver.setOptionValue("output_flag", False)
    solver.setOptionValue("presolve", "off")
    for welfare, lines in programs:
        model = highspy.HighsLp()
        matrix = sparse.csc_array(np.vstack([lines, np.ones(len(welfare))]))
        model.num_row_, model.num_col_ = matrix.shape
        model.col_cost_ = -welfare
        model.col_lower_ = np.zeros(len(welfare))
        model.col_upper_ = np.ones(len(welfare))
        model.row_lower_ = np.r_[np.full(len(lines), -np.inf), 1]
        model.row_upper_ = np.r_[np.zeros(len(lines)), 1]
        model.a_matrix_.start_ = matrix.indptr
        model.a_matrix_.index_ = matrix.indices
        model.a_matrix_.value_ = matrix.data
        models.append(model)
    return lambda: [(solver.passModel(model), solver.run()) for model in models]


def by_lemke_howson(tables):
    games = [quantecon.game_theory.NormalFormGame(np.moveaxis(table, 0, -1)) for table in tables]
    return lambda: [quantecon.game_theory.lemke_howson(game) for game in games]


def by_gambit(tables):
    import pygambit

    games = [pygambit.StrategicGame.from_arrays(*table) for table in tables]
    return lambda: [pygambit.nash.ipa_solve(game) for game in games]


def stages():
    rng = np.random.default_rng(0)
    heading("Games", "Peer", "Peer, µs", "Inside `solve`, µs", "Times as fast", "`solve_stage`, µs", "Times as fast")

    def compare(title, tables, notion, name, peer, count):
        game = one_shot_games(tables)
        jobs = lambda: drmg.solve(game, drmg.TV(0), notion), lambda: [drmg.solve_stage(t, notion) for t in tables]
        theirs, inside, alone = np.array(fastest(peer, *jobs, repeats=3)) * 1e6 / [count, len(tables), len(tables)]
        title = f"{notion.upper()}, {title} {'×'.join(map(str, tables.shape[2:]))}"
        line(title, name, theirs, inside, theirs / inside, alone, theirs / alone)

    for notion in ("cce", "ce"):
        for shape in SHAPES:
            tables = rng.random((2000, len(shape), *shape))
            programs = programs_of(tables[:300], notion)
            if (notion, len(shape)) == ("ce", 4):  # HiGHS is the faster peer here
                compare("random", tables, notion, "HiGHS", by_highs(programs), 300)
            else:
                compare("random", tables, notion, "QuantEcon", by_quantecon(programs), 300)
        for shape in SHAPES:
            tables = np.floor(3 * rng.random((2000, len(shape), *shape)))
            tables[::2, -1] = -tables[::2, :-1].sum(axis=1)
            compare("tied", tables, notion, "HiGHS", by_highs(programs_of(tables[:100], notion)), 100)
    for shape in ((2, 2), (5, 5), (10, 10)):
        tables = rng.random((2000, 2, *shape))
        compare("random", tables, "nash", "QuantEcon", by_lemke_howson(tables), 2000)
    tables = np.array([t for t in rng.random((400, 3, 3, 3, 3)) if drmg.solve_stage(t, "nash").max() < 1])
    compare("mixed", tables, "nash", "Gambit", by_gambit(tables[:20]), 20)


def awkward_stages():
    rng = np.random.default_rng(1)
    shapes = [(2, 2), (3, 3), (5, 5), (2, 7), (10, 10), (2, 2, 2), (3, 3, 3), (4, 4, 4, 4)]
    heading(
        "Notion", "Games", "Faults over 1e-8 of the agent's range", "In those, the largest gain over the payoffs' size"
    )
    for notion in NOTIONS:
        faults = []
        for game in (awkward_payoffs(rng, shape) for shape in shapes * 12_500):
            joint = drmg.solve_stage(game, notion)
            if not oracles.stage_violation(game, joint, notion) < 1e-8:
                faults.append(oracles.stage_violation(game, joint, notion, scale=lambda own: np.abs(own).max()))
        line(notion.upper(), 100_000, len(faults), f"{max(faults):.0e}" if faults else "")


def other_jobs():
    heading("Job", "Peer", "Peer, µs", "drmg, µs", "Times as fast")
    rng = np.random.default_rng(0)
    ball = drmg.KL(0.1)
    p = rng.dirichlet(np.ones(100))
    v = rng.random(100)

    def dual():
        def excess(tilt):
            weights = p * np.exp(-tilt * v)
            return -tilt * (weights @ v) / weights.sum() - np.log(weights.sum()) - 0.1

        tilt = optimize.brentq(excess, 1e-6, 100, xtol=1e-8)
        return -(np.log(p @ np.exp(-tilt * v)) + 0.1) / tilt

    assert abs(dual() - ball.worst_case(p, v).value) < 1e-9
    theirs, ours = fastest(lambda: [dual() for _ in range(1000)], lambda: [ball.worst_case(p, v) for _ in range(1000)])
    line("One KL worst case, 100 outcomes", "A dual with `brentq`", theirs * 1e3, ours * 1e3, theirs / ours)

    game = soccer(11)
    matrix = sparse.csr_array(
        (game.probability, game.next_state, game.outcome_start), (game.layout.row_count, len(game.states))
    )
    paid = game.reward[game.outcome_start[:-1], 0]
    spans = game.layout.row_start

    def minimax():
        values = np.zeros(len(game.states))
        for _ in range(11):
            payoffs = paid + matrix @ values
            tables = zip(np.split(payoffs, spans[1:-1]), game.layout.options, strict=True)
            values = np.array([minmax(table.reshape(shape))[0] if table.size else 0.0 for table, shape in tables])
        return values[0]

    assert abs(minimax() - drmg.solve(game, drmg.TV(0)).values[0]) < 1e-6
    theirs, ours = fastest(minimax, lambda: drmg.solve(game, drmg.TV(0)))
    line("Soccer, one exact sweep", "QuantEcon's `minmax`", theirs * 1e6 / 11, ours * 1e6 / 11, theirs / ours)


def quantecon_stages(payoffs, step):
    """Best-welfare CCE of (S, 2, 9), with the constraints of all states built at once."""
    first, second = payoffs.reshape(-1, 2, 3, 3).swapaxes(0, 1)
    rows = first[:, :, None, :] - first[:, None]
    columns = second.swapaxes(1, 2)[:, :, :, None] - second[:, None]
    gains = np.concatenate([rows, columns], axis=1).reshape(-1, 6, 9)
    welfare = payoffs.sum(axis=1)
    zeros = np.zeros(6)
    ones = np.ones((1, 9))
    one = np.ones(1)
    return np.array([linprog_simplex(w, g, zeros, ones, one).x for w, g in zip(welfare, gains, strict=True)])


def learning():
    game = drmg.load_game("random", states=20, horizon=10)
    ball = drmg.TV(0.1)
    scale = 1e-5
    counts, policy, high, low = after_playing(game, ball, 5000, scale)
    recipe = counts, rewards_of(game), "tv", 0.1, 5000, scale
    # Ties between equilibria may be broken either way, so the Q values are compared under the same choices.
    difference = np.abs(np.array(numpy_mornavi.plan(*recipe, lambda _, step: policy[step])[1:]) - [high, low]).max()
    own_choices = np.abs(np.array(numpy_mornavi.plan(*recipe, quantecon_stages)[1:]) - [high, low]).max()
    settings = {"algorithm": "mornavi", "episodes": 5000, "bonus_scale": scale}
    theirs, ours, judged, certified = fastest(
        lambda: [numpy_mornavi.plan(*recipe, quantecon_stages) for _ in range(100)],
        lambda: drmg.learn(game, ball, judge=False, **settings),
        lambda: drmg.learn(game, ball, **settings),
        lambda: drmg.learn(game, ball, episodes=1_000_000),
        repeats=3,
    )
    heading(
        "Learner, 20 states, 3×3 actions, H = 10", "Episodes a second", "Peer", "Its episodes a second", "Times as fast"
    )
    for title, seconds in (("f-MORNAVI", ours), ("f-MORNAVI, with every plan's exact gap", judged)):
        line(title, 5000 / seconds, "NumPy on QuantEcon, planning only", 100 / theirs, 50 * theirs / seconds)
    if "RLBERRY_PYTHON" in os.environ:
        command = [os.environ["RLBERRY_PYTHON"], str(Path(__file__).with_name("ucbvi_peer.py"))]
        rate = float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])
        line("certified, a million episodes", 1e6 / certified, "UCBVI, planner compiled", rate, 1e6 / certified / rate)
    print(
        f"\nQ values on the same counts differ by {difference:.1e}, or {own_choices:.1e} with QuantEcon's equilibria."
    )


if __name__ == "__main__":
    one_thread()
    run_parts(mdps, sweeps, own_balls, stages, awkward_stages, other_jobs, learning)
