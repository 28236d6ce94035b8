"""The commands that Elevon suggests."""

import shlex
from pathlib import Path

import pytest

from elevon import cli, shell


@pytest.mark.parametrize("name", ["my run", "-run", "--help", "it's $HOME; `ls` #1", "~", 'a"b\\'])
def test_a_command_gives_its_words_back_when_pasted(name):
    options = cli.build_parser().parse(shlex.split(shell.command("resume", name, env=name, ray=None))[1:])
    assert (Path(options.run), options.env, options.ray) == (Path(name), name, None)


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\runs\arm-2", r"C:\runs\arm-2"),
        ("R&D", '"R&D"'),
        ("it's", '"it\'s"'),
        ("C:\\my runs\\", r'"C:\my runs\\"'),
        (r"a\"b", r'"a\\\"b"'),
    ],
)
def test_windows_gets_the_quoting_of_its_c_runtime(word, quoted, monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    assert shell.quote(word) == quoted
