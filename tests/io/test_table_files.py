import csv

import numpy as np
import pandas as pd
import pytest

import drmg
from drmg import DrmgError
from drmg.io.atomic import atomic_path
from drmg.io.tables import read_table, write_table

CLEAN = """\
state,action,next_state,probability,reward
NA,go,007,0.25,1.5
NA,go,7,0.75,-2
007,wait,NA,1,1200
"""
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="game.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return drmg.load_game(tmp_path / name, horizon=3)

    return load


def quoted(delimiter):
    return "\n".join(delimiter.join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines())


FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "tabs and decimal commas": SEMICOLONS.replace(";", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "headers": CLEAN.replace("state,action,next_state", " STATE ,Action,Next State"),
    "community headers": CLEAN.replace("state,action,next_state", "idstatefrom,idaction,idstateto"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n"),
    "rows of delimiters and spaces": CLEAN.replace("\n", "\n,,,,\n  \n,,\n"),
    "title": 'My "model"; state, of 2024\n\n' + CLEAN,
    "title and Windows line ends": ("\ufeffTitle;;;;\n;;;;\n\n" + SEMICOLONS).replace("\n", "\r\n"),
    "separator hint": "sep=;\n" + SEMICOLONS,
    "stray spaces": CLEAN.replace(",", " , "),
    "quotes": quoted(","),
    "spaces before quotes": quoted(", "),
    "blank columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing delimiters": CLEAN.replace("5\n", "5,\n"),
    "percentages and minus signs": CLEAN.replace("0.25", "25%").replace("0.75", "75 %").replace("-2", "−2"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_result(load, form):
    game = load(FORMS[form])
    assert (game.states, game.actions, game.name) == (("007", "7", "NA"), (("go", "wait"),), "game")
    assert game.next_state.tolist() == [2, 0, 1]
    assert game.probability.tolist() == [1, 0.25, 0.75]
    assert game.reward.ravel().tolist() == [1200, 1.5, -2]
    assert game.initial.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("first", "second", "labels"),
    [
        ("1", "-20", (-20, 1)),
        ("1", "2.0", (1, 2)),
        (" 1", "2 ", (1, 2)),
        ("7", "007", ("007", "7")),
        ("0", "-0", ("-0", "0")),
        ("1", "0xFFFFF", ("0xFFFFF", "1")),
        ("1.0", "1.5", ("1.0", "1.5")),
        ("1", "9" * 30, ("1", "9" * 30)),
        ("null", "nan", ("nan", "null")),
    ],
)
def test_labels_are_integers_only_where_nothing_is_lost(load, first, second, labels):
    assert load(f"state,action,next_state,probability,reward\n{first},0,{second},1,0\n").states == labels


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "no rows"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("go", "gé").encode("cp1252"), "not UTF-8"),
        ((CLEAN + "NA,go,7,0,0\n" * 9000 + "é,go,7,1,0").encode("cp1252"), "not UTF-8"),
        ("Title\n\n" + CLEAN.replace("-2", "lots"), "line 5: reward is 'lots'"),
        (CLEAN.replace("\n007", "\n\n007").replace("1200", ""), "line 5: reward is empty"),
        (CLEAN.replace("1.5", "1,5"), "line 2 has 6 cells"),
        (CLEAN.replace("0.75", "0.5"), "line 2: the probabilities of state 'NA', action 'go' sum to 0.75"),
        (SEMICOLONS.replace("1200", "1.200"), "mixes decimal marks .line 4: reward is '1.200'"),
        ("state;action;next_state;probability;reward\n0;0;0;1;1.200", "decimal or thousands"),
        ('state,action,next_state,probability,reward\n0,0,0,1,"1,200"', "decimal or thousands"),
        (CLEAN.split("\n", 1)[1], "no column state"),
    ],
    ids=range(13),
)
def test_errors_name_the_file_and_the_cause(load, content, message):
    with pytest.raises(DrmgError, match=rf"game\.csv: .*{message}"):
        load(content)


def test_missing_and_wrong_files(tmp_path, load):
    with pytest.raises(DrmgError, match=r"no file or built-in game .* intersection"):
        drmg.load_game(tmp_path / "absent.csv")
    with pytest.raises(DrmgError, match="cannot read"):
        read_table(tmp_path)
    with pytest.raises(DrmgError, match=r"cannot read .*game\.parquet"):
        load(CLEAN, "game.parquet")
    with pytest.raises(DrmgError, match="only built-in games take parameters"):
        drmg.load_game(tmp_path / "game.parquet", cars=3)


AWKWARD = [
    "=1+1",
    "+cmd",
    "-x",
    "@a",
    "\t=1",
    "-1",
    " a ",
    "a\nb\n",
    "",
    "NA",
    "007",
    'say "hi", ok',
    "'=1+1'",
    "'a'",
    "é;",
]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("labels", [AWKWARD, ["1", "2"], [1, -2], ["1.0", "2"], ['a, "b"', "c"], ["a, ", "c"]])
def test_labels_and_numbers_round_trip(tmp_path, labels, suffix):
    rewards = np.random.default_rng(0).normal(size=len(labels)) * 1e-7
    write_table(pd.DataFrame({"state": labels, "action": "go", "reward": rewards}), tmp_path / f"t.{suffix}")
    frame = read_table(tmp_path / f"t.{suffix}")
    assert frame.state.tolist() == labels
    assert frame.reward.tolist() == rewards.tolist()


def test_no_written_cell_is_a_formula(tmp_path):
    write_table(pd.DataFrame({"=head": AWKWARD[:5]}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(newline="") as file:
        assert [cell[0] for (cell,) in csv.reader(file)] == ["'"] * 6


def test_labels_that_turn_to_text_late_in_a_long_file(tmp_path, monkeypatch):
    monkeypatch.setattr("drmg.io.csv_file.BLOCK_BYTES", 256)
    labels = [str(k) for k in range(500)] + ["007"]
    (tmp_path / "t.csv").write_text("state,action\n" + "".join(f"{label},1\n" for label in labels))
    assert read_table(tmp_path / "t.csv").state.tolist() == labels


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def fail():
        with atomic_path(tmp_path / "t.csv") as temporary:
            temporary.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with pytest.raises(DrmgError, match="must end in"):
        write_table(pd.DataFrame(), tmp_path / "t.xlsx")


FUZZ_ROUNDS = 400
PIECES = [
    *",;\t\n\r\"'.-% 019e\0é",
    "",
    "nan",
    "inf",
    "1e999",
    "9" * 25,
    "step",
    "state",
    "action_b",
    "reward",
    "partial",
]


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 5)):
        at = rng.integers(len(content) + 1)
        content[at : at + rng.choice([0, 1, 1, 2, 9, 60])] = PIECES[rng.integers(len(PIECES))].encode()
    return bytes(content)


@pytest.mark.parametrize("name", ["game.csv", "game.parquet", "policy.csv", "policy.parquet"])
def test_damaged_files_load_soundly_or_raise_a_clear_error(tmp_path, name):
    rng = np.random.default_rng(0)
    path = tmp_path / name
    game = drmg.load_game("random:states=2,actions=2x1,horizon=2,changing=true")
    write_table((game if "game" in name else drmg.Policy.uniform(game.layout)).to_table(), path)
    seeds = [path.read_bytes(), *([form.encode() for form in FORMS.values()] if name == "game.csv" else [])]
    refused = 0
    for _ in range(FUZZ_ROUNDS):
        path.write_bytes(mutated(seeds[rng.integers(len(seeds)) * rng.integers(2)], rng))
        try:
            if "game" in name:
                loaded = drmg.load_game(path, horizon=2)
                assert 0 <= loaded.next_state.min() <= loaded.next_state.max() < len(loaded.states)
                assert np.add.reduceat(loaded.probability, loaded.outcome_start[:-1]) == pytest.approx(1)
            else:
                assert drmg.load_policy(path, game).joint.sum(axis=(2, 3)) == pytest.approx(1)
        except DrmgError:
            refused += 1
    assert 0 < refused < FUZZ_ROUNDS


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_table_that_was_read_can_be_edited(tmp_path, name):
    write_table(pd.DataFrame({"state": [1, 2], "reward": [0.5, 1.5]}), tmp_path / name)
    frame = read_table(tmp_path / name)
    frame.iloc[0] = 9
    assert frame.to_numpy().tolist() == [[9, 9], [2, 1.5]]


@pytest.mark.parametrize("last", ["fine", '"fine"'])
def test_an_open_quote_does_not_swallow_the_rows_below(load, last):
    content = f'state,action,next_state,probability,reward,note\na,0,b,1,0,"oops\nb,0,a,1,0,{last}\n'
    with pytest.raises(DrmgError, match="line 2 opens a double quote"):
        load(content)
    assert load(content.replace("oops", 'one\n1,2,3,4,5,6"')).states == ("a", "b")
