import json
import shlex
import sys
from types import SimpleNamespace

import pytest

from drmg.cli.main import main

pytest.register_assert_rewrite("cases", "corridor")


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert (ending.value.code or 0) == status, err
        answer = json.loads(out, parse_constant=pytest.fail) if "--json" in line and not status else None
        return SimpleNamespace(out=out, err=err, json=answer)

    return run
