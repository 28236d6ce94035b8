"""An experiment's records after a user has been at them."""

import pytest

from elevon.errors import StorageError
from elevon.experiments.records import read_record, record_file, write_record

CONTENT = {"seeds": 3, "config": {"gamma": 0.99, "hidden": [64, 64], "id": "bras-é"}}


@pytest.mark.parametrize("kind", ["sweep", "study", "result", "sources"])
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"0.99", b"0.5", "was edited: its values do not match its checksum"),
        (b"0.99", b"0,5", "was edited: it is not valid TOML .*line 6"),
        (b"format = ", b"format = -", "was edited: there is no .* format -"),
        (b"format", b"form", "was edited: it lacks 'format'"),
        ("é".encode(), "é".encode("cp1252"), "not UTF-8"),
    ],
)
def test_an_edit_is_refused_with_its_cause(kind, old, new, cause, tmp_path):
    write_record(tmp_path, kind, CONTENT)
    file = record_file(tmp_path, kind)
    file.write_bytes(file.read_bytes().replace(old, new))
    with pytest.raises(StorageError, match=f"{kind}.toml .*{cause}"):
        read_record(tmp_path, kind)


def test_a_comment_is_no_edit_and_an_edit_can_be_kept(tmp_path):
    write_record(tmp_path, "sweep", CONTENT)
    file = record_file(tmp_path, "sweep")
    file.write_bytes(b"\xef\xbb\xbf# the heavy arm\r\n" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert read_record(tmp_path, "sweep") == CONTENT
    file.write_bytes(file.read_bytes().replace(b"checksum", b"#").replace(b"seeds = 3", b"seeds = 2"))
    assert read_record(tmp_path, "sweep") == CONTENT | {"seeds": 2}
