import errno
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest
from corridor import Corridor, assert_same_run
from study_games import VARIABLES

import drmg
from drmg.cli.main import app
from drmg.cli.waiting import COMPILING, working
from drmg.model.errors import Argument, DrmgWarning, Message
from drmg.training.catalogue import ALGORITHMS

SMALL = "random:states=3,actions=2,horizon=2"


def interrupted_corridor():
    return Corridor(50, KeyboardInterrupt)


def broken_corridor():
    return Corridor(50)


def coin_simulator():
    def toss(states, actions, rng):
        return rng.integers(2, size=len(states)), actions * 1.0

    return drmg.Simulator(toss, states=2, actions=[[0, 1]], horizon=2, reward_range=(0, 1))


def test_the_first_command_proves_something_true(command):
    answer = command("learn intersection --tv 0.1 --json").json
    proof = answer["certificate"]
    assert answer["stopped"] == "target"
    assert answer["gap"] <= proof["gap"] < 0.05
    assert (np.array(proof["values"]) <= answer["values"]).all()
    shown = command("learn intersection --tv 0.1")
    assert proof["statement"] in shown.out
    assert proof["assumptions"][0] in shown.out
    assert "episodes, certificate" in shown.err


def test_mornavi_claims_no_certificate(command):
    shown = command(f"learn {SMALL} --kl 0.1 --algorithm mornavi --episodes 50 --bonus-scale 0.01 --set constants.c=2")
    assert "proves nothing" in shown.out
    assert "certif" not in shown.out + shown.err


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=lambda each: f"{each.access}-{each.name}")
def test_every_algorithm_can_be_chosen(algorithm, command):
    if algorithm.name == "fitted":
        pytest.importorskip("torch")
    source = "random-linear" if algorithm.name == "dr-cce-lsi" else SMALL
    drmg.write_table(drmg.play(drmg.load_game(SMALL), episodes=200), "log.csv")
    ball = {"KL": "--kl", "Contamination": "--contamination"}.get(next(iter(algorithm.balls), ""), "--tv")
    how = {
        "online": f"{source} --episodes 100",
        "generative": f"{SMALL} --samples 2000",
        "offline": "log.csv --horizon 2 --reward-range 0,1",
    }[algorithm.access]
    answer = command(f"learn {how} {ball} 0.1 --algorithm {algorithm.name} --json --out result").json
    assert (answer["algorithm"], answer["access"]) == (algorithm.name, algorithm.access)
    assert json.loads(Path("result/summary.json").read_text()) == answer
    gap = command(f"evaluate {source} result {ball} 0.1 --json").json["gap"]
    if (algorithm.name, algorithm.access) == ("fitted", "offline"):
        assert "no guarantee" in answer["why_unproved"]
    else:
        assert gap == answer["gap"] if "gap" in answer else gap <= answer["certificate"]["gap"]


@pytest.mark.parametrize(
    ("flags", "ball"),
    [
        ("--tv 0.1,0.3", drmg.TV([0.1, 0.3])),
        ("--tv 0.2 --support nominal", drmg.TV(0.2, support="nominal")),
        ("--kl 0.1", drmg.KL(0.1)),
        ("--ball drmg:TV --radius 0.1,0.3 --ball-set support=nominal", drmg.TV([0.1, 0.3], support="nominal")),
        ("--chi-square 0.1", drmg.ChiSquare(0.1)),
        ("--contamination 0.1", drmg.Contamination(0.1)),
        ("--fictitious-tv 0.1", drmg.FictitiousTV(0.1)),
    ],
)
def test_flags_reach_the_library(flags, ball, command):
    game = drmg.load_game("random", horizon=3, initial=2, discount=0.9)
    check = drmg.evaluate(game, drmg.Policy.uniform(game.layout), ball, "nash")
    answer = command(
        f"evaluate random uniform {flags} --horizon 3 --initial 2 --discount 0.9 --equilibrium nash --json"
    )
    assert (answer.json["gap"], answer.json["values"]) == (check.gap, check.values.tolist())


def test_a_solved_policy_goes_through_every_kind_of_file(command):
    values = command("solve intersection --kl 0.1 --equilibrium ce --out plan --json").json["values"]
    game = drmg.load_game("intersection")
    drmg.save(game, "game.drmg")
    drmg.save(drmg.load_policy("plan/policy.csv", game), "policy.drmg")
    for pair in ("intersection plan", "intersection plan/policy.csv", "game.drmg policy.drmg"):
        answer = command(f"evaluate {pair} --kl 0.1 --equilibrium ce --json").json
        assert answer["gap"] < 1e-8
        assert answer["values"] == pytest.approx(values)
    assert "not a policy" in command("evaluate game.drmg game.drmg --kl 0.1", 1).err
    assert "not a game" in command("solve policy.drmg --kl 0.1", 1).err


def test_out_never_overwrites_and_resume_goes_on(command):
    line = f"learn {SMALL} --tv 0.1 --seed 3 --out run"
    assert "from the beginning" in command(f"{line} --episodes 100 --resume").err
    before = {path.name: path.read_bytes() for path in Path("run").iterdir()}
    assert set(before) == {"run.drmg", "policy.csv", "policy.drmg", "history.csv", "learning.png", "summary.json"}
    refused = command(f"{line} --episodes 300", 1)
    assert "--resume" in refused.err
    assert "of at most" not in refused.err
    assert "earlier run" in command(f"solve {SMALL} --tv 0.1 --out run", 1).err
    assert "confidence was 0.95" in command(f"{line} --confidence 0.9 --resume", 1).err
    assert {path.name: path.read_bytes() for path in Path("run").iterdir()} == before
    command(f"{line} --episodes 300 --resume")
    assert_same_run(drmg.load("run/run.drmg"), drmg.learn(drmg.load_game(SMALL), drmg.TV(0.1), episodes=300, seed=3))


def test_ctrl_c_saves_the_data_without_out(command):
    stopped = command("learn test_command:interrupted_corridor --kl 0.1 --episodes 40", 130)
    (folder,) = Path().glob("drmg-run-*")
    assert f"--out {folder} --resume" in stopped.err
    assert len(pd.read_csv(folder / "log.csv")) == 50
    answer = command(f"learn corridor:noisy_corridor --kl 0.1 --episodes 40 --out {folder} --resume --json").json
    assert answer["episodes"] == 40
    assert len(pd.read_csv(folder / "log.csv")) == answer["samples"]


def test_an_error_in_the_users_code_keeps_its_traceback_and_the_data(command):
    with pytest.raises(RuntimeError, match="fell over"):
        command("learn test_command:broken_corridor --kl 0.1 --out run")
    assert drmg.load("run/run.drmg").samples == 50


def test_a_contradiction_keeps_the_data_and_names_the_flag(command):
    stopped = command("learn corridor:noisy_corridor --tv 0.1 --states 2 --json", 1)
    (folder,) = Path().glob("drmg-run-*")
    assert not stopped.out
    assert "contradicts --states 2" in stopped.err
    assert drmg.load(folder / "run.drmg").certificate is None
    line = f"learn corridor:noisy_corridor --tv 0.1 --log {folder}/log.csv --json --out again"
    answer = command(f"{line} --episodes 5").json
    assert answer["samples"] == len(pd.read_csv(folder / "log.csv")) + len(pd.read_csv("again/log.csv"))
    assert command(f"{line} --episodes 5 --resume").json == answer


def test_a_simulator_serves_as_the_game(command):
    proof = command("learn test_command:coin_simulator --tv 0 --samples 2e4 --json").json["certificate"]
    assert 1.9 < proof["values"][0] <= 2


def test_stress_and_certify_agree_with_the_library(command):
    game = drmg.load_game(SMALL)
    ball = drmg.KL(0.1)
    policy = drmg.solve(game, ball).policy
    log = drmg.play(game, episodes=500)
    drmg.write_table(policy.to_table(), "policy.csv")
    drmg.write_table(log, "log.parquet")
    answer = command(f"stress {SMALL} policy.csv --kl 0.1 --radii 0,0.3 --out stressed --json").json
    pd.testing.assert_frame_equal(pd.DataFrame(answer["table"]), drmg.stress(game, policy, ball, [0, 0.3]).table)
    assert set(os.listdir("stressed")) == {"stress.csv", "transitions.csv", "stress.png", "summary.json"}
    flags = "--kl 0.1 --horizon 2 --reward-range -1,1 --states 3 --fixed-rewards --actions a=0,1,2 --actions b=0,1"
    facts = {"states": 3, "fixed_rewards": True, "actions": [[0, 1, 2], [0, 1]]}
    proof = drmg.certify(log, policy, ball, horizon=2, reward_range=(-1, 1), **facts)
    assert command(f"certify log.parquet policy.csv {flags} --json").json["certificate"]["gap"] == proof.gap
    assert proof.statement in command(f"certify log.parquet policy.csv {flags}").out


def test_labels_stay_text_and_inferred_endings_are_listed(command):
    agent = "[bold]me[/]"
    typo = "hom\x1b[2Je"
    rows = {"state": ["\x1b[31mhome"] * 2, f"action_{agent}": "go", "next_state": ["\x1b[31mhome", typo]}
    pd.DataFrame(rows | {"probability": 0.5, f"reward_{agent}": 1.0}).to_csv("game.csv", index=False)
    for line in ("solve game.csv", "learn game.csv --episodes 20", "stress game.csv uniform"):
        shown = command(f"{line} --tv 0.1 --horizon 3").out
        assert agent in shown
        assert f"no rows for them: {typo!r}" in shown
        assert "\x1b" not in shown
    assert command("solve game.csv --tv 0.1 --horizon 3 --json").json["inferred_terminal"] == [typo]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve grid", "choose a ball"),
        ("solve grid --tv 0.1 --kl 0.1", "one ball, not --tv and --kl"),
        ("solve grid --tv -0.1", "between 0 and 1"),
        ("solve grid --tv nan", "finite"),
        ("solve grid --tv much", "--tv takes numbers"),
        ("solve grid --kl 0,1", "write 0.1 for one radius, or 0.0,1.0 for one an agent"),
        ("solve grid --tv 0,05", "write 0.05 for one radius"),
        ("solve grid --tv 0.1,0.1,0.1", "3 radii"),
        ("solve grid --kl 0.1 --support nominal", "--support goes with --tv"),
        ("solve nowhere.csv --tv 0.1", "no file or built-in game"),
        ("solve grid --tv 0.1 --initial mars", "no state 'mars'"),
        ("solve grid --tv 0.1 --out log.csv/below", "not a folder"),
        ("solve log.csv --tv 0.1", "no transition probabilities"),
        ("solve test_command:broken_corridor --tv 0.1", "no transition probabilities"),
        ("evaluate grid absent.csv --tv 0.1", "no policy"),
        ("learn grid --tv 0.1 --algorithm dr-nvi", "with --samples"),
        ("learn grid --tv 0.1 --algorithm p2m2po", "a log table"),
        ("learn grid --chi-square 0.1 --algorithm mornavi", "only TV and KL"),
        ("learn grid --tv 0.1 --algorithm mornavi --set constants=3", "must map names"),
        ("learn grid --tv 0.1 --samples 9 --episodes 9", "--episodes has no meaning"),
        ("learn log.csv --tv 0.1 --horizon 2 --reward-range 0,1 --out run --resume", "leave out --resume"),
        ("solve grid --tv a=0.1,a=0.2", "each name once"),
        ("solve grid --tv a=0,1", "name=value"),
        ("solve grid --tv a=much", "--tv takes numbers"),
        ("solve grid --tv nobody=0.1", "the radii are for nobody"),
        ("solve grid --tv 0.1 --radius 0.1", "go with --ball"),
        ("solve grid --tv 0.1 --ball drmg:KL", "one ball, not --tv and --ball"),
        ("solve grid --ball kl --radius 0.1", "takes module:Name"),
        ("solve grid --ball drmg:KL", "needs --radius"),
        ("solve grid --ball drmg:Absent --radius 0.1", "cannot find the ball"),
        ("solve grid --ball drmg:solve --radius 0.1", "subclass of drmg.Ball"),
        ("solve grid --ball drmg:KL --radius 0.1 --ball-set colour=red", "'colour'"),
        ("solve grid --tv 0.1 --terminal end", "--terminal says how to read a game table"),
        ("solve grid --tv 0.1 --fixed-rewards", "--fixed-rewards says how to read a game table"),
        ("learn log.csv --tv 0.1 --terminal a", "--terminal says how to read a game table"),
        ("learn grid --tv 0.1 --algorithm absent:Mine", "cannot find the algorithm"),
        ("learn grid --tv 0.1 --seed -1", "Error: --seed must"),
        ("learn random:seed=-1 --tv 0.1", "Error: seed must"),
        ("learn grid --kl 0.1 --algorithm v-learning --target-gap 1", "stop at --target-gap;"),
        ("solve grid --fictitious-tv 0.1", "drmg learn --algorithm q-ftrl"),
        ("learn grid --tv 0.1 --set colour=red", "no setting 'colour'"),
        ("learn grid --tv 0.1 --set ball=1", "--set cannot give"),
        ("learn grid --tv 0.1 --set seed", "name=value"),
        ("learn grid --tv 0.1 --resume", "--resume needs --out"),
        ("learn log.csv --tv 0.1 --horizon 2", "--reward-range"),
        ("learn log.csv --tv 0.1 --horizon 2 --reward-range 1", "lowest and the highest"),
    ],
)
def test_bad_input_gets_a_message(line, message, command):
    Path("log.csv").write_text("episode,step,state,action,reward,next_state\n0,0,a,b,1,a\n")
    refused = command(f"{line} --json", 1)
    assert message in refused.err
    assert not refused.out
    assert os.listdir() == ["log.csv"]


def test_help_and_the_list_of_games_import_nothing_slow():
    lines = [["--help"], *([each.callback.__name__, "--help"] for each in app.registered_commands), ["games"]]
    script = f"""
import sys
from drmg.cli.main import app
for line in {lines}:
    app(line, standalone_mode=False)
    slow = {{"numba", "pandas", "matplotlib", "scipy", "rich", *["numpy", "pydantic"] * (line != ["games"])}}
    assert not slow & set(sys.modules), (line, slow & set(sys.modules))
"""
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert shown.returncode == 0, shown.stderr
    assert "cars=2" in shown.stdout


def test_version(command):
    assert command("--version").out == f"drmg {drmg.__version__}\n"


def test_the_notice_shows_only_when_a_kernel_compiles(capsys):
    double = numba.njit(lambda number: 2 * number)
    for expected in (1, 0):
        with working():
            double(1)
            double(1.5)
        assert capsys.readouterr().err.count(COMPILING) == expected


def test_a_warm_process_does_not_say_that_it_compiles(command):
    line = "solve random:states=4,agents=3,actions=2 --tv 0.1 --equilibrium nash --json"
    answer = command(line).json
    shown = subprocess.run([sys.executable, "-m", "drmg", *line.split()], capture_output=True, text=True)
    assert (shown.stderr, json.loads(shown.stdout)) == ("", answer)


def test_a_python_file_is_not_read_as_a_table(command):
    Path("mine.py").write_text("import os, sys\n")
    assert "give module:factory" in command("learn mine.py --tv 0.1", 1).err


def test_a_study_file_is_told_of_keys_and_not_of_flags(command):
    Path("study.toml").write_text('games = "grid"\nradius = 0.1\n')
    assert ", target_gap," in command("sweep study.toml --out results", 1).err


def hung_up_corridor():
    return Corridor(50, EOFError)


def unplugged_corridor():
    return Corridor(50, lambda cause: BrokenPipeError(errno.EPIPE, cause))


@pytest.mark.parametrize(("name", "kind"), [("hung_up", EOFError), ("unplugged", BrokenPipeError)])
def test_an_environments_lost_connection_shows_like_any_other_error(name, kind, command):
    with pytest.raises(kind, match="fell over"):
        command(f"learn test_command:{name}_corridor --kl 0.1 --out run")
    assert drmg.load("run/run.drmg").samples == 50


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX pipes")
@pytest.mark.parametrize("line", ["games", "learn --help"])
def test_a_reader_that_has_left_causes_no_noise(line):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "drmg", *line.split()], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


class Guessing(Corridor):
    def reset(self, seed):
        warnings.warn(
            Message("rewards look fixed:\ndeclare ", Argument("fixed_rewards", True)), DrmgWarning, stacklevel=1
        )
        warnings.warn("someone else's", stacklevel=1)
        return super().reset(seed)


@pytest.mark.parametrize("flags", ["", "--workers 2"])
def test_the_librarys_warnings_are_plain_notes(flags):
    line = [sys.executable, *f"-m drmg learn test_command:Guessing --kl 0.1 --episodes 9 {flags}".split()]
    shown = subprocess.run(line, env=os.environ | VARIABLES, capture_output=True, text=True, check=True).stderr
    ours = [each for each in shown.splitlines() if "look fixed" in each]
    assert ours == ["Note: rewards look fixed: declare --fixed-rewards"]
    assert "UserWarning: someone else's" in shown
