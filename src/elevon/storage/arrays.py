"""Writing a safetensors file piece by piece. The library's own writer holds two more copies of every array."""

import json
import zlib
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

CHECKSUMS = "checksums"  # a last array, with the CRC-32 of the header's tree and then of each array

_VALUES_AT_A_TIME = 2**18


def write_arrays(file: BinaryIO, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> None:
    widest_first = sorted(arrays, key=lambda key: -arrays[key].itemsize)  # which keeps each one aligned
    header: dict[str, object] = {"__metadata__": metadata}
    end = 0
    for key, array in [*((key, arrays[key]) for key in widest_first), (CHECKSUMS, np.empty(4 + 4 * len(arrays), "u1"))]:
        dtype = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        offsets = [end, end := end + array.nbytes]
        header[key] = {"dtype": dtype, "shape": array.shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    checksums = dict.fromkeys(arrays, 0)
    for key in widest_first:
        for piece in _pieces(arrays[key]):
            checksums[key] = zlib.crc32(piece, checksums[key])
            file.write(piece)
    file.write(np.array([zlib.crc32(metadata["tree"].encode()), *checksums.values()], "<u4").tobytes())


def check_arrays(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str]) -> None:
    """Files from before there were checksums pass."""
    if CHECKSUMS in arrays:
        found = [zlib.crc32(arrays[str(number)].data) for number in range(len(arrays) - 1)]
        if [zlib.crc32(metadata["tree"].encode()), *found] != arrays[CHECKSUMS].view("<u4").tolist():
            raise ValueError("its contents do not match their checksum")


def _pieces(array: np.ndarray) -> Iterator[bytes]:
    """In C's order and little-endian, whatever the array's own layout is."""
    little = array.dtype.newbyteorder("<")
    flags: Any = ("external_loop", "buffered", "zerosize_ok")
    for piece in np.nditer(array, flags, op_dtypes=little, order="C", buffersize=_VALUES_AT_A_TIME):
        yield np.asarray(piece).tobytes()
