"""The disk under SQLite, and the two ways to make it full."""

import contextlib
import errno
import os
import resource
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

# What runs after this has mounts of its own, which end with it.
UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]


def can_mount() -> bool:
    with tempfile.TemporaryDirectory() as directory:
        try:
            trial = subprocess.run(
                [*UNSHARE, *_mount(Path(directory), 1)], capture_output=True, check=False
            )
        except FileNotFoundError:
            return False
    return trial.returncode == 0


@contextlib.contextmanager
def tmpfs(directory: Path, mebibytes: int) -> Iterator[None]:
    directory.mkdir()
    subprocess.run(_mount(directory, mebibytes), check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", directory], check=True)


@contextlib.contextmanager
def filled(directory: Path) -> Iterator[None]:
    """Takes all the room on a tmpfs, so that writers get ENOSPC."""
    with tempfile.TemporaryFile(dir=directory) as filler:
        size = 0
        while free := (room := os.statvfs(directory)).f_bavail * room.f_frsize:
            try:
                # A little is left for the next round, in case the server takes some meanwhile.
                step = max(free - (1 << 20), room.f_frsize)
                os.posix_fallocate(filler.fileno(), size, step)
                size += step
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        yield


@contextlib.contextmanager
def limited(pid: int) -> Iterator[None]:
    """Lets a process write nothing past a file's first page, so that it gets EFBIG."""
    before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4096, before[1]))
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


def _mount(directory: Path, mebibytes: int) -> list[str]:
    return ["mount", "-t", "tmpfs", "-o", f"size={mebibytes}m,mode=700", "tmpfs", str(directory)]
