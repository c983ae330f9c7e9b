"""One message, read by Python users as arguments and by command users as flags."""

import pickle
from pathlib import Path

import pytest

import drmg
from drmg.cli.wording import in_flags
from drmg.model.errors import Argument, ContradictionError, DrmgError, DrmgWarning, Message

TABLE = "state,action,next_state,probability,reward\n{0},go,{1},1,1\n{1},go,{2},1,0\n"


@pytest.mark.parametrize(
    ("argument", "python", "flag"),
    [
        (Argument("min_probability"), "min_probability=", "--min-probability"),
        (Argument.bare("target_gap"), "target_gap", "--target-gap"),
        (Argument("fixed_rewards", True), "fixed_rewards=True", "--fixed-rewards"),
        (Argument("stationary", False), "stationary=False", "--by-step"),
        (Argument("states", 1_234_567), "states=1234567", "--states 1234567"),
        (Argument("reward_range", (-1.0, 0.5)), "reward_range=(-1, 0.5)", "--reward-range -1,0.5"),
        (Argument("command", "learn", "drmg.learn"), "drmg.learn", "drmg learn"),
    ],
)
@pytest.mark.parametrize("kind", [ContradictionError, DrmgWarning])
def test_arguments_survive_a_prefix_and_a_pickle(kind, argument, python, flag):
    placed = kind("states=2.csv: ", kind("see ", argument, "."))
    copy = pickle.loads(pickle.dumps(placed))
    assert type(copy) is kind
    assert copy.args == (str(copy),) == (f"states=2.csv: see {python}.",)
    assert in_flags(copy) == f"states=2.csv: see {flag}."


def test_an_argument_with_no_flag_stays_as_it_is():
    assert in_flags(Message(Argument("rounds", 2), " ", Argument("seed", 1)), {"seed"}) == "rounds=2 --seed 1"


def test_a_file_keeps_its_name_before_an_error(command):
    Path("horizon=3 target_gap.csv").write_text(TABLE.format("a", "b", "c"))
    with pytest.raises(DrmgError, match="give horizon=, "):
        drmg.load_game("horizon=3 target_gap.csv")
    refused = command("solve 'horizon=3 target_gap.csv' --tv 0.1", 1).err
    assert refused.startswith("Error: horizon=3 target_gap.csv: ")
    assert "give --horizon, " in refused


def test_an_agent_named_like_an_argument_keeps_its_name(command):
    Path("log.csv").write_text("episode,step,state,action_target_gap,reward_target_gap,next_state\n0,0,a,b,5,a\n")
    refused = command("learn log.csv --tv 0.1 --horizon 1 --reward-range 0,1", 1).err
    assert " target_gap got 5.0, which contradicts --reward-range 0,1" in refused


@pytest.mark.filterwarnings("always::drmg.model.errors.DrmgWarning")
@pytest.mark.parametrize("labels", [("a", "b", "it's initial=2"), ("1", "2", "3"), ("a", "b", "3")])
def test_flags_settle_the_notes_on_a_table(labels, command):
    Path("game.csv").write_text(TABLE.format(*labels))
    line = "solve game.csv --tv 0.1 --horizon 3 --json"
    guessed = command(line)
    assert "give --initial to choose" in guessed.err
    assert "under --terminal if" in guessed.err
    assert labels[2] in guessed.err
    settled = command(f'{line} --initial {labels[0]} --terminal "{labels[2]}"')
    assert "Note" not in settled.err
    assert settled.json == guessed.json | {"inferred_terminal": []}
    assert "Note" not in command(f"--no-notes {line}").err


def test_fixed_rewards_says_how_to_read_a_table(command):
    Path("game.csv").write_text("state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,0\n")
    flags = "game.csv --tv 0.5 --horizon 1 --initial a --json"
    # Half of the mass moves to a, where arriving pays 0 unless the row alone sets the reward.
    assert command(f"solve {flags}").json["values"] == [0.5]
    assert command(f"solve {flags} --fixed-rewards").json["values"] == [1.0]
    assert command(f"learn {flags} --fixed-rewards --algorithm mornavi --episodes 5").json["values"] == [1.0]


def test_a_certificate_names_flags(command):
    log = drmg.play(drmg.load_game("random:states=3,actions=2,horizon=2"), episodes=500)
    drmg.write_table(log, "log.csv")
    proof = drmg.learn_offline(log, drmg.TV(0.3), horizon=2, reward_range=(-9, 9), states=3).certificate
    assert "fixed_rewards=True" in proof.explanation
    shown = command("learn log.csv --tv 0.3 --horizon 2 --reward-range -9,9 --states 3 --json").json["certificate"]
    assert "declare --fixed-rewards" in shown["explanation"]
    assert "=" not in shown["explanation"]
    assert {each.split()[-1] for each in shown["assumptions"]} >= {"(--states).", "(--actions)."}
