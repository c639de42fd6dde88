"""Writes files so that a failure leaves the old ones whole."""

import contextlib
import errno
import os
import shutil
from pathlib import Path


def replace_files(files: dict[Path, bytes]) -> None:
    """Replaces all of the files or none, and each atomically."""
    with contextlib.ExitStack() as cleanup:
        staged = [_stage(path, data, cleanup) for path, data in files.items()]
        with contextlib.ExitStack() as undo:
            for temporary, target in staged:
                backup = temporary.with_suffix(".old")
                cleanup.callback(backup.unlink, missing_ok=True)
                try:
                    backup.hardlink_to(target)
                    undo.callback(backup.replace, target)
                except FileNotFoundError:
                    undo.callback(target.unlink, missing_ok=True)
                except OSError:
                    pass  # The file system has no hard links.
                temporary.replace(target)
            undo.pop_all()


def _stage(path: Path, data: bytes, cleanup: contextlib.ExitStack) -> tuple[Path, Path]:
    """A temporary file that holds `data`, and the file that `path` leads to."""
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not target.is_file():
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    temporary = target.with_name(f".gpuc-{os.urandom(8).hex()}.tmp")
    try:
        with temporary.open("xb") as file:
            cleanup.callback(temporary.unlink, missing_ok=True)
            file.write(data)
            file.flush()
            # Some file systems find out only now that they are full.
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(target, temporary)
    return temporary, target
