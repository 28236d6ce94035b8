import shlex

import pytest

from elevon.cli import main


@pytest.fixture
def elevon(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, status=0):
        assert main(shlex.split(command.removeprefix("elevon "))) == status, capsys.readouterr().err
        return capsys.readouterr()

    return run
