"""The command line: makes a run or reads one, has it checked, and reports."""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

from faults import check, history
from faults.check import figures
from faults.check.evidence import Evidence
from faults.records import Record, Run
from faults.run import perform
from faults.world import disk

_SHOWN_PER_RULE = 5
_IN_NAMESPACE = "DUTA_FAULTS_IN_NAMESPACE"


def main() -> int:
    options = _parse()
    if options.check:
        return _judge(history.read(options.check), options.takeover)
    run = _plan(options)
    directory = Path(tempfile.mkdtemp(prefix="duta-faults-"))
    # Under root, PostgreSQL runs as another user.
    directory.chmod(0o711)
    status = 2
    try:
        status = _judge(asyncio.run(_record(run, directory, options)), options.takeover)
    finally:
        if status or options.keep:
            print(f"The history and the logs are in {directory}", flush=True)
        else:
            shutil.rmtree(directory)
    return status


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/faults",
        description="Runs Duta under load and faults, and checks what everyone saw.",
        epilog="Exits with 1 on a violation, and with 2 if the run could not be made.",
    )
    what = parser.add_mutually_exclusive_group(required=True).add_argument
    what("--store", choices=["sqlite", "postgres"])
    what("--check", type=Path, metavar="HISTORY", help="judge a history that was kept")
    add = parser.add_argument
    add("--seed", type=int, default=1, help="picks the faults and the load (1)")
    add("--faults", type=int, default=20, help="how many faults to inflict (20)")
    built = Path(__file__).parents[2] / "target" / "debug" / "duta"
    add("--duta", type=Path, default=built, help="the binary (target/debug/duta)")
    add("--rate", type=float, default=15, help="new tasks a second (15)")
    add("--gap", type=float, default=2.5, help="mean seconds between faults on PostgreSQL (2.5)")
    add("--replication", choices=["sync", "async"], default="sync", help="at a failover (sync)")
    add("--disk", choices=["tmpfs", "rlimit"], help="how the disk fills (tmpfs, where allowed)")
    add("--takeover", type=float, metavar="SECONDS", help="fail if a takeover is slower than this")
    add("--keep", action="store_true", help="keep the history and the logs of a run that holds")
    options = parser.parse_args()
    if options.store and not os.access(options.duta, os.X_OK):
        parser.error(f"{options.duta} is no program; build it, or name one with --duta")
    if options.rate <= 0:
        parser.error("--rate must be above 0")
    return options


def _plan(options: argparse.Namespace) -> Run:
    """For a tmpfs, this starts the harness anew in a mount namespace."""
    if options.store == "postgres":
        return Run("postgres", options.seed, options.faults, 3, replication=options.replication)
    how = options.disk or ("tmpfs" if disk.can_mount() else "rlimit")
    if how == "tmpfs" and _IN_NAMESPACE not in os.environ:
        command = [*disk.UNSHARE, sys.executable, *sys.orig_argv[1:], "--disk", how]
        os.execvpe(command[0], command, {**os.environ, _IN_NAMESPACE: "1"})
    return Run("sqlite", options.seed, options.faults, replicas=1, disk=how)


async def _record(run: Run, directory: Path, options: argparse.Namespace) -> list[Record]:
    if task := asyncio.current_task():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    with (directory / "history.jsonl").open("w") as file:
        kept = history.History(file)
        await perform(run, options.duta.resolve(), directory, kept, options.rate, options.gap)
    return kept.records


def _judge(records: list[Record], takeover: float | None) -> int:
    evidence = Evidence(records)
    for name, value in figures.of(evidence):
        print(f"{name:<24}{value}")
    counts: Counter[str] = Counter()
    for rule, detail in check.violations(evidence, takeover):
        counts[rule] += 1
        if counts[rule] <= _SHOWN_PER_RULE:
            print(f"VIOLATION {rule}: {detail}")
    tally = ", ".join(f"{rule} {count}" for rule, count in counts.items())
    print(f"{'Violations':<24}{tally or 'none'}")
    return 1 if counts else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (Exception, asyncio.CancelledError):  # noqa: BLE001 - Python would exit with 1, a verdict
        traceback.print_exc()
        sys.exit(2)
