"""Parsing TOML in time and memory that grow no faster than the text."""

import re
import tomllib
from typing import Any

MAX_KEY_PARTS = 64  # the parser's memory grows with the square of a dotted key's parts

_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_KEY = re.compile(rf"(?<![\w\\-])(?:{_PART}[ \t]*+\.[ \t]*+){{{MAX_KEY_PARTS}}}")


def parse(text: str) -> dict[str, Any]:
    if _LONG_KEY.search(text):
        raise ValueError(f"a key has more than {MAX_KEY_PARTS} parts, which is the limit")
    return tomllib.loads(text)
