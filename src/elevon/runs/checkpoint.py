"""A checkpoint is one state file, which names the pieces of replay that belong to it.

Each checkpoint adds a piece with the rows that are new, and takes in small pieces before it. Replacing the state file
is the one step that commits it. Recorded steps are one more piece, which is written once.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np

from elevon import storage
from elevon.errors import ElevonWarning, StorageError
from elevon.experience.buffer import ReplayBuffer
from elevon.experience.recorded_steps import restore_recorded
from elevon.policy.spec import PolicySpec
from elevon.runs.folder import CHECKPOINT_FOLDER, STATE_FILE
from elevon.runs.salvage import salvage
from elevon.storage import PathLike, Tree

PIECE_BYTES = 64 * 2**20
MERGED_BYTES = 4 * 2**20
PIECES_PER_BUFFER = 4  # the oldest piece is kept until all of it is overwritten, so none may be large
RECORDED_PIECE = 0

Piece = tuple[int, list[int]]  # its number, and the buffer's counts at its end


class Checkpoints:
    def __init__(self, folder: PathLike) -> None:
        self._run = folder
        self._pieces: list[Piece] = []
        self._last_number = 0

    @property
    def _folder(self) -> Path:
        return Path(self._run, CHECKPOINT_FOLDER)

    def save_recorded(self, recorded: ReplayBuffer) -> None:
        """Before the first `save`."""
        storage.save(self._piece_file(RECORDED_PIECE), "replay", recorded.views()[0])

    def load_recorded(self, spec: PolicySpec) -> ReplayBuffer | None:
        """If they are lost, the user is warned."""
        try:
            with storage.reading(file := self._piece_file(RECORDED_PIECE)):
                return restore_recorded(storage.load(file, "replay"), spec)
        except StorageError as error:
            if isinstance(error, storage.NewerFormat) or isinstance(error.__cause__, OSError):
                raise
            warnings.warn(f"{error} The run goes on without its recorded data.", ElevonWarning, stacklevel=3)
            return None

    def save(self, state: Tree, buffer: ReplayBuffer | None) -> None:
        pieces = self._write_pieces(buffer) if buffer else []
        storage.save(Path(self._run, STATE_FILE), "checkpoint", state | {"pieces": pieces})
        self._pieces = pieces
        with storage.writing(self._folder):
            kept = [RECORDED_PIECE, *(number for number, _ in pieces)]
            for unused in set(self._folder.glob("replay-*.safetensors")) - set(map(self._piece_file, kept)):
                with suppress(PermissionError):  # Windows keeps a file that is open; the next checkpoint tries again
                    unused.unlink()

    def restore_replay(self, state: Tree, buffer: ReplayBuffer) -> bool:
        """Whether it is whole. If not, the buffer holds what is sound, under new indices, and the user is warned."""
        pieces = [(int(number), list(counts)) for number, counts in state["pieces"]]
        self._last_number = max((number for number, _ in pieces), default=0)
        faults: dict[int, StorageError] = {}
        if self._could_hold(pieces, buffer):
            for piece in takewhile(bool, self._read(pieces, faults)):
                buffer.restore(piece)  # type: ignore[arg-type]
            if not faults:
                self._pieces = pieces
                return True
        salvage(buffer, self._read(pieces, faults))
        cause = str(next(iter(faults.values()), f"The replay in {self._folder} is incomplete."))
        if len(faults) > 1:
            cause += f" The same goes for {len(faults) - 1:,} more of its {len(pieces):,} pieces."
        warnings.warn(
            f"{cause} The run keeps all that it has learnt, and {buffer.rows:,} rows of its replay. It goes on from a "
            "fresh episode, and its policy refills the replay.",
            ElevonWarning,
            stacklevel=3,
        )
        return False

    def _could_hold(self, pieces: list[Piece], buffer: ReplayBuffer) -> bool:
        """Before any memory is taken: the pieces must be large enough for the rows that they are said to hold."""
        rows = max((sum(min(count, buffer.capacity) for count in counts) for _, counts in pieces), default=0)
        files = [self._piece_file(number) for number, _ in pieces]
        return rows * buffer.row_bytes <= sum(file.stat().st_size for file in files if file.exists())

    def _read(self, pieces: list[Piece], faults: dict[int, StorageError]) -> Iterator[Tree | None]:
        """None for a piece that is missing or damaged. One that may yet be read is never given up."""
        for number, counts in pieces:
            try:
                with storage.reading(file := self._piece_file(number)):
                    piece = storage.load(file, "replay")
                    if piece["end"].tolist() != counts:
                        raise ValueError("it belongs to another checkpoint")
            except StorageError as error:
                if isinstance(error, storage.NewerFormat) or isinstance(error.__cause__, OSError):
                    raise
                faults[number] = error
            yield None if number in faults else piece

    def _write_pieces(self, buffer: ReplayBuffer) -> list[Piece]:
        oldest = buffer.oldest
        counts = buffer.counts
        step_bytes = buffer.row_bytes * buffer.n_envs
        most = max(min(buffer.capacity // PIECES_PER_BUFFER, PIECE_BYTES // step_bytes), 1)
        pieces = [piece for piece in self._pieces if (piece[1] > oldest).any()]
        ends = [oldest, *(np.maximum(end, oldest) for _, end in pieces)]
        # As in a binary counter, so that frequent checkpoints leave few files, and a row is written only a few times.
        while (
            pieces
            and (ends[-1] - ends[-2]).sum() <= 2 * (counts - ends[-1]).sum()
            and (counts - ends[-2]).max() <= min(most, MERGED_BYTES // step_bytes)
        ):
            del pieces[-1], ends[-1]
        since = ends[-1].tolist()
        while since != counts.tolist():
            until = np.minimum(np.add(since, most), counts).tolist()
            self._last_number += 1
            storage.save(self._piece_file(self._last_number), "replay", buffer.export(since, until))
            pieces.append((self._last_number, since := until))
        return pieces

    def _piece_file(self, number: int) -> Path:
        return self._folder / f"replay-{number:06d}.safetensors"
