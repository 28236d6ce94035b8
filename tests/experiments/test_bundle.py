import subprocess
import sys

import pytest
from experiments.project import ENV, write_project

from elevon import ElevonError
from elevon.envs import bundle

PACK = f"""
from elevon.envs import bundle, names
names.build({ENV!r}, {{}}, None, None)
print(*bundle.pack(["track.csv", 3]).files, sep="\\n")
"""


def test_only_what_the_env_needs_travels(tmp_path):
    project = write_project(tmp_path / "project")
    named = ["robot.xml", ".private.json", "../outside.txt", str(project / "absolute.txt")]
    with (project / "rewards.py").open("a") as file:
        file.write(f"NAMED = {named!r}\n")
    for name in (*named, "arm.stl", "track.csv", "unused.py", "notes.txt"):
        (project / name).write_text('<mesh file="arm.stl"/>')
    output = subprocess.check_output([sys.executable, "-c", PACK], cwd=project, text=True)
    packed = {line.partition("/project/")[2] for line in output.splitlines() if tmp_path.name in line}
    assert packed == {"target.py", "rewards.py", "data/goal.json", "robot.xml", "arm.stl", "track.csv"}


def test_too_much_bundle_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "terrain.bin").open("wb") as file:
        file.truncate(bundle.MAX_BUNDLE_BYTES + 1)
    with pytest.raises(ElevonError, match=r"terrain\.bin"):
        bundle.pack(["terrain.bin"])


def test_a_node_with_another_version_is_refused(tmp_path):
    with pytest.raises(ElevonError, match=r"this machine has 0\.0\.1"):
        bundle.FileBundle({}, [], "", "0.0.1").unpack(tmp_path)
