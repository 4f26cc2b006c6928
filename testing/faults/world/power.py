"""A power cut: the writes to a folder's files that no sync has covered are undone.

A killed process leaves such writes with the kernel. So they stay exposed, from one process to the
next, until a sync of their file or a cut.
"""

import os
import struct
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random

_SOURCE = Path(__file__).with_name("journal.c")
_ENTRY = struct.Struct("8Q")


@dataclass(frozen=True)
class _Entry:
    """As `journal.c` writes it."""

    is_sync: bool
    time: int
    file: tuple[int, int]
    size_before: int
    offset: int
    length: int
    replaced: bytes


@dataclass(frozen=True)
class Cut:
    """How many writes there were since the last cut, and how many of them this one undid."""

    writes: int
    dropped: int


class Power:
    def __init__(self, data: Path, scratch: Path) -> None:
        self._data, self._journals = data, scratch / "journals"
        self._journals.mkdir()
        library = scratch / "journal.so"
        flags = ["-shared", "-fPIC", "-O2", "-Wall", "-Werror"]
        subprocess.run(["cc", *flags, "-o", library, _SOURCE], check=True)
        self.environment = {"LD_PRELOAD": str(library), "FAULTS_JOURNALS": str(self._journals)}

    def cut(self, random: Random | None = None) -> Cut:
        """Call it when no process has the files open. With `random`, the disk had taken about half
        of the unsynced writes, in no order. Without it, the disk had taken none."""
        journals = list(self._journals.iterdir())
        entries = sorted((it for path in journals for it in _read(path)), key=lambda it: it.time)
        writes = dropped = 0
        for path in filter(Path.is_file, self._data.rglob("*")):
            status = path.stat()
            own = [it for it in entries if it.file == (status.st_dev, status.st_ino)]
            writes += sum(not it.is_sync for it in own)
            synced_until = max((it.time for it in own if it.is_sync), default=0)
            dropped += _undo(path, [it for it in own if it.time > synced_until], random)
        for journal in journals:
            journal.unlink()
        return Cut(writes, dropped)


def _undo(path: Path, unsynced: list[_Entry], random: Random | None) -> int:
    lost = [write for write in unsynced if random is None or random.random() < 0.5]
    with path.open("r+b") as file:
        for write in reversed(lost):
            os.pwrite(file.fileno(), write.replaced.ljust(write.length, b"\0"), write.offset)
        if lost and lost == unsynced:
            file.truncate(lost[0].size_before)
    return len(lost)


def _read(journal: Path) -> Iterator[_Entry]:
    """An entry that a kill has cut short describes a write that was never made."""
    with journal.open("rb") as file:
        while len(head := file.read(_ENTRY.size)) == _ENTRY.size:
            is_sync, time, device, inode, size, offset, length, count = _ENTRY.unpack(head)
            if len(replaced := file.read(count)) == count:
                yield _Entry(bool(is_sync), time, (device, inode), size, offset, length, replaced)
