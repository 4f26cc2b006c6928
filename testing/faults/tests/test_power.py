"""A power cut must drop what was not synced, and nothing else."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from random import Random

from faults.world.power import Cut, Power

_INSERT_ROWS = """
import sqlite3
store = sqlite3.connect("store.db", isolation_level=None)
store.execute("PRAGMA journal_mode = WAL")
store.execute("CREATE TABLE rows (number)")
store.execute("PRAGMA synchronous = {}")
for number in range(20):
    store.execute("INSERT INTO rows VALUES (?)", [number])
"""


class PowerTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.data = scratch / "data"
        self.data.mkdir()
        self.power = Power(self.data, scratch)

    def run_and_die(self, *lines: str) -> None:
        opening = "import os; file = os.open('file', os.O_RDWR | os.O_CREAT)"
        program = "\n".join([opening, *lines, "os._exit(0)"])
        environment = {**os.environ, **self.power.environment}
        subprocess.run([sys.executable, "-c", program], cwd=self.data, env=environment, check=True)

    def contents(self) -> bytes:
        return (self.data / "file").read_bytes()

    def rows_after_cut(self, synchronous: str) -> int:
        self.run_and_die(_INSERT_ROWS.format(synchronous))
        self.power.cut()
        with contextlib.closing(sqlite3.connect(self.data / "store.db")) as store:
            return int(store.execute("SELECT count(*) FROM rows").fetchone()[0])

    def test_a_file_goes_back_to_its_last_sync(self) -> None:
        self.run_and_die(
            "os.write(file, b'synced'); os.fdatasync(file)",
            "os.pwrite(file, b'over the end', 3); os.ftruncate(file, 2); os.write(file, b'!')",
        )
        self.assertEqual(self.power.cut(), Cut(writes=4, dropped=3))
        self.assertEqual(self.contents(), b"synced")

    def test_the_writes_of_a_killed_process_stay_exposed_until_a_sync(self) -> None:
        self.run_and_die("os.write(file, b'one')")
        self.run_and_die("os.fsync(file); os.pwrite(file, b' two', 3)")
        self.run_and_die("os.pwrite(file, b' three', 7)")
        self.power.cut()
        self.assertEqual(self.contents(), b"one")

    def test_a_disk_may_have_taken_some_writes_and_not_others(self) -> None:
        self.run_and_die("for _ in range(64): os.write(file, b'x')")
        dropped = self.power.cut(Random(1)).dropped
        self.assertEqual((len(self.contents()), self.contents().count(0)), (64, dropped))
        self.assertIn(b"\0x", self.contents())

    def test_sqlite_keeps_the_commits_that_it_syncs(self) -> None:
        self.assertEqual(self.rows_after_cut("FULL"), 20)

    def test_sqlite_loses_the_commits_that_it_does_not_sync(self) -> None:
        self.assertEqual(self.rows_after_cut("NORMAL"), 0)
