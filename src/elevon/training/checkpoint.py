"""A checkpoint is one state file, which names the pieces of replay that belong to it.

Each checkpoint adds a piece with the rows that are new. Replacing the state file is the one step that commits it.
"""

from dataclasses import dataclass
from pathlib import Path

from elevon import storage
from elevon.errors import StorageError
from elevon.experience.rings import Rings
from elevon.policy.env_spec import EnvSpec
from elevon.settings.config import Config
from elevon.settings.files import from_record, to_document
from elevon.storage import PathLike, Tree
from elevon.training.folder import CHECKPOINT_FOLDER, STATE_FILE
from elevon.training.learner import Learner

PIECE_BYTES = 64 * 2**20
PIECES_PER_BUFFER = 4  # the oldest piece is kept until all of it is overwritten, so none may be large


@dataclass(frozen=True)
class Stored:
    """What a checkpoint and an agent's file have in common."""

    path: Path
    config: Config
    spec: EnvSpec
    tree: Tree


def describe_learner(config: Config, learner: Learner) -> Tree:
    return {
        "config": to_document(config),
        "interface": learner.spec.to_tree(),
        "learner": learner.state(),
        "engine": learner.engine.name,
        **learner.code.to_tree(),
    }


def read_stored(path: PathLike, *kinds: str) -> Stored:
    """Open a run's checkpoint, given its folder, or an agent's file."""
    file = Path(path)
    if "agent" not in kinds or (file.is_dir() and "checkpoint" in kinds):
        file = file / STATE_FILE
        if not file.exists():
            raise StorageError(f"{path} holds no run with a checkpoint: there is no {file}.")
    tree = storage.load(file, *kinds)
    with storage.reading(file):
        if not isinstance(tree["custom_noise"], bool):
            raise TypeError("custom_noise is neither true nor false")
        return Stored(file, from_record(tree["config"], file), EnvSpec.from_tree(tree["interface"]), tree)


class Checkpoints:
    def __init__(self, folder: PathLike) -> None:
        self._run = folder
        self._pieces: list[tuple[int, list[int]]] = []  # each one's number, and the rings' counts at its end

    @property
    def _folder(self) -> Path:
        return Path(self._run, CHECKPOINT_FOLDER)

    def save(self, state: Tree, rings: Rings | None) -> None:
        pieces = self._write_pieces(rings) if rings else []
        storage.save(Path(self._run, STATE_FILE), "checkpoint", state | {"pieces": pieces})
        self._pieces = pieces
        with storage.writing(self._folder):
            for unused in set(self._folder.glob("replay-*.safetensors")) - {self._piece_file(n) for n, _ in pieces}:
                unused.unlink()

    def restore_replay(self, state: Tree, rings: Rings) -> None:
        self._pieces = state["pieces"]
        self._check_sizes(rings)
        for number, counts in self._pieces:
            file = self._piece_file(number)
            piece = storage.load(file, "replay")
            with storage.reading(file):
                if piece["end"].tolist() != counts:
                    raise ValueError("it belongs to another checkpoint")
                rings.restore(piece)

    def _check_sizes(self, rings: Rings) -> None:
        """Before any memory is taken: the pieces must be large enough for the rows that they are said to hold."""
        rows = present = 0
        for number, counts in self._pieces:
            rows = max(rows, sum(min(count, rings.capacity) for count in counts))
            with storage.reading(file := self._piece_file(number)):
                present += file.stat().st_size
        if rows * rings.row_bytes > present:
            for number, _ in self._pieces:
                storage.load(self._piece_file(number), "replay")  # names the piece, if one is to blame
            raise StorageError(f"The replay in {self._folder} is cut short: {present:,} bytes for {rows:,} rows.")

    def _write_pieces(self, rings: Rings) -> list[tuple[int, list[int]]]:
        number, since = self._pieces[-1] if self._pieces else (0, [0] * rings.n_envs)
        oldest, counts = rings.oldest.tolist(), rings.counts.tolist()
        pieces = [piece for piece in self._pieces if any(map(int.__gt__, piece[1], oldest))]
        since = list(map(max, since, oldest))
        most = max(min(rings.capacity // PIECES_PER_BUFFER, PIECE_BYTES // (rings.row_bytes * rings.n_envs)), 1)
        while since != counts:
            until = [min(start + most, count) for start, count in zip(since, counts, strict=True)]
            number += 1
            storage.save(self._piece_file(number), "replay", rings.export(since, until))
            pieces.append((number, since := until))
        return pieces

    def _piece_file(self, number: int) -> Path:
        return self._folder / f"replay-{number:06d}.safetensors"
