"""Up to release 0.2.0, each table in the header of a .safetensors file was one tag, without brackets."""

import json
from collections.abc import Mapping
from typing import Any


def read_tree(header: Mapping[str, str]) -> Any:
    if "tags" in header:
        return json.loads(header["tree"])
    return json.loads(header["tree"], object_hook=lambda table: {f"({tag})": part for tag, part in table.items()})
