import subprocess
import sys

import pytest
from experiments.project import write_project

from elevon import ElevonError
from elevon.envs import bundle

PACK = """
import sys
from elevon.envs import bundle, names
import uploader

def make():
    from target import Target
    return Target()

env = {"file": "target.py:Target", "module": "robots:Arm-v0", "script": make}[sys.argv[1]]
names.build(env, {}, None, None, 1, None)
print(*bundle.pack((env, {"tracks": ["track.csv", 3]})).files, sep="\\n")
"""
NEEDED = {"target.py", "rewards.py", "data/goal.json", "robot.xml", "arm.stl", "track.csv"}


@pytest.mark.parametrize(
    ("form", "modules"), [("file", []), ("script", []), ("module", ["robots/__init__.py", "robots/arm.py"])]
)
def test_only_what_the_env_needs_travels(form, modules, tmp_path):
    project = write_project(tmp_path / "project")
    named = ["robot.xml", ".private.json", "../outside.txt", str(project / "absolute.txt")]
    with (project / "rewards.py").open("a") as file:
        file.write(f"NAMED = {named!r}  # and not 'notes.txt'\n")
    for name in (*named, "arm.stl", "track.csv", "unused.py", "notes.txt", "credentials.json"):
        (project / name).write_text('<mesh file="arm.stl"/>')
    (project / "uploader.py").write_text("KEY = open('credentials.json').read()")
    (project / "robots").mkdir()
    (project / "robots/__init__.py").write_text("import gymnasium\ngymnasium.register('Arm-v0', 'robots.arm:Target')")
    (project / "robots/arm.py").write_text("from target import Target")
    (project / "main.py").write_text(PACK)
    output = subprocess.check_output([sys.executable, "main.py", form], cwd=project, text=True)
    packed = {line.partition("/project/")[2] for line in output.splitlines()}
    assert packed == {*NEEDED, *modules}


def test_too_much_bundle_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "terrain.bin").open("wb") as file:
        file.truncate(bundle.MAX_BUNDLE_BYTES + 1)
    with pytest.raises(ElevonError, match=r"terrain\.bin"):
        bundle.pack(["terrain.bin"])


def test_a_node_with_another_version_is_refused(tmp_path):
    with pytest.raises(ElevonError, match=r"this machine has 0\.0\.1"):
        bundle.FileBundle({}, [], "", "0.0.1").unpack(tmp_path)
