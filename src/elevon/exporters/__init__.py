"""Writing a policy as ONNX or as C."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from elevon.errors import ElevonError, SettingError, StorageError, import_extra
from elevon.exporters import c
from elevon.exporters.agreement import TOLERANCE, compare_with_numpy
from elevon.exporters.runners import open_runner
from elevon.policy import Policy, load_policy
from elevon.storage import PathLike, write_atomically


@dataclass(frozen=True)
class Export:
    """The files written, and their largest difference from the NumPy policy as a share of the action range.

    `difference` is None if they were not checked.
    """

    files: tuple[Path, ...]
    difference: float | None


def export(policy: Policy | PathLike, out: PathLike, *, check: bool = True) -> Export:
    """Write a policy, or that of a run's folder, as `NAME.onnx`, or as `NAME.c` and `NAME.h`.

    Where onnxruntime or a C compiler is at hand the result is run first, and is written only if it acts as NumPy does.
    """
    path = Path(out)
    if path.suffix not in (".onnx", ".c"):
        raise SettingError(f"The file to export to must end in .onnx or .c, and {str(path)!r} does not.")
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    if path.suffix == ".c":
        contents = dict(zip((path, path.with_suffix(".h")), c.generate(policy, path.stem), strict=True))
        _protect_header(path.with_suffix(".h"))
    else:
        import_extra("onnx", "onnx")
        from elevon.exporters import onnx_graph

        contents = {path: onnx_graph.generate(policy)}
    difference = _check(policy, path, contents) if check else None
    for file, content in contents.items():
        write_atomically(file, content)
    return Export(tuple(contents), difference)


def _protect_header(header: Path) -> None:
    """The user names only the .c file, and may not expect to lose the one beside it."""
    try:
        with header.open("rb") as file:
            ours = file.read(len(c.BANNER)) == c.BANNER.encode()
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        raise StorageError(f"Cannot write {header}: {error.strerror}.") from error
    if not ours:
        raise StorageError(f"{header} exists and is not from Elevon, so it is left alone. Export under another name.")


def _check(policy: Policy, path: Path, contents: dict[Path, bytes]) -> float | None:
    with TemporaryDirectory() as folder:
        for file, content in contents.items():
            write_atomically(Path(folder) / file.name, content)
        runner = open_runner(policy, Path(folder) / path.name)
        if runner is None:
            return None
        with runner:
            difference = compare_with_numpy(policy, runner)
    if not difference <= TOLERANCE:
        raise ElevonError(
            f"The export differs from the policy by {difference:.2g} of the action range, past the limit of "
            f"{TOLERANCE:g}, so nothing was written. To write it anyway, pass --no-check or check=False."
        )
    return difference
