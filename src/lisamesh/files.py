"""Writing files so that they appear whole or not at all."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from .errors import InputError

_SCRATCH = ".lisamesh-"


def is_scratch(path: Path) -> bool:
    """Whether `staging` made this folder, and was killed before it could remove it."""
    return path.name.startswith(_SCRATCH)


@contextmanager
def staging(folder: Path, index: str, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yields an empty folder, whose files move into `folder` if the block succeeds.

    They replace files of the same name, and the `stale` ones go. Nothing else is touched. `index`
    leaves first and arrives last, so that it never stands beside the files of another run.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            new.mkdir()
            yield new
            fresh = [p.relative_to(new).as_posix() for p in new.rglob("*") if p.is_file()]
            names = sorted({*fresh, *stale}, key=lambda name: name != index)
            moves = [(folder / name, old / name) for name in names if (folder / name).is_file()]
            _move_all(
                moves + [(new / name, folder / name) for name in names[::-1] if name in fresh]
            )
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write in {folder}: {reason}. Choose another place.") from error
    for parent in {(folder / name).parent for name in stale} - {folder}:
        with suppress(OSError):  # it still holds files
            parent.rmdir()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.rename(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.rename(source)
        raise
