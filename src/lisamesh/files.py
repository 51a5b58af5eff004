"""Writing a file or a folder so that it appears whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def atomically(target: Path) -> Iterator[Path]:
    """Yields a path beside `target`, and renames it onto `target` if the block succeeds."""
    target = target.resolve()
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".lisamesh-", dir=target.parent) as scratch:
            new, old = Path(scratch, "new"), Path(scratch, "old")
            yield new
            if target.is_dir():  # a rename cannot replace a full folder
                target.rename(old)
            try:
                new.replace(target)
            except BaseException:
                if old.exists():
                    old.rename(target)
                raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"Cannot write {target}: {reason}. Choose another place.") from error
