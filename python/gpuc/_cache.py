"""A folder of results, each in a file that is named by the hash of all that it depends on.

Processes share it without locks: a file appears whole by being renamed, equal names hold equal
contents, and whatever is missing or fails its checksum is made again. No failure here is an error.
"""

import contextlib
import hashlib
import os
import re
import struct
import time
from collections.abc import Sequence
from pathlib import Path

_FORMAT = b"gpuc cache, format 1\n"
_DEFAULT_MIB = 1024
# Nothing else in the folder is ever touched.
_OURS = re.compile(r"[0-9a-f]{64}\.gpuc(\.[0-9a-f]{16}\.tmp)?")
_ABANDONED_SECONDS = 3600
_LENGTH = struct.Struct("<Q")
_DIGEST_BYTES = 32


def folder() -> Path | None:
    """None if the cache is off."""
    if (named := os.environ.get("GPUC_CACHE_DIR")) is not None:
        return Path(named) if named else None
    if Path(base := os.environ.get("XDG_CACHE_HOME", "")).is_absolute():
        return Path(base, "gpuc")
    try:
        return Path.home() / ".cache/gpuc"
    except RuntimeError:
        return None


def make_key(*parts: object) -> str:
    """The parts are strings, bytes, numbers and tuples of those."""
    return hashlib.sha256(_FORMAT + ascii(parts).encode()).hexdigest()


def _digest(key: str, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(body)
    return digest.digest()


def _path(key: str) -> Path | None:
    return None if (root := folder()) is None else root / f"{key}.gpuc"


def read(key: str) -> list[bytes] | None:
    """What was written under `key`, if it is still there and intact."""
    if (path := _path(key)) is None:
        return None
    try:
        data = path.read_bytes()
    except OSError:
        return None
    head = len(_FORMAT) + _DIGEST_BYTES
    if data[:head] != _FORMAT + _digest(key, memoryview(data)[head:]):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    parts = []
    while head < len(data):
        start = head + _LENGTH.size
        head = start + _LENGTH.unpack_from(data, head)[0]
        parts.append(data[start:head])
    return parts


def write(key: str, parts: Sequence[bytes]) -> None:
    if (path := _path(key)) is None:
        return
    body = b"".join(_LENGTH.pack(len(part)) + part for part in parts)
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    with contextlib.suppress(OSError):
        # Whoever can write here chooses the code that runs.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            temporary.write_bytes(_FORMAT + _digest(key, body) + body)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        _trim(path.parent)


def _limit() -> float:
    with contextlib.suppress(KeyError, ValueError):
        if (mib := float(os.environ["GPUC_CACHE_MIB"])) >= 0:
            return mib * 2**20
    return _DEFAULT_MIB * 2**20


def _trim(root: Path) -> None:
    """Removes the least recently used entries beyond the limit, and what dead writers left."""
    entries, doomed = [], []
    with os.scandir(root) as files:
        for file in files:
            if name := _OURS.fullmatch(file.name):
                with contextlib.suppress(OSError):
                    status = file.stat(follow_symlinks=False)
                    if not name[1]:
                        entries.append((status.st_mtime_ns, status.st_size, file.name))
                    elif time.time() - status.st_mtime > _ABANDONED_SECONDS:
                        doomed.append(file.name)
    room = _limit()
    for _, size, entry in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            doomed.append(entry)
    for entry in doomed:
        with contextlib.suppress(OSError):
            (root / entry).unlink()
