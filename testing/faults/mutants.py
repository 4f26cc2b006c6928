"""Shows that the checker works: builds Duta with a promise broken, and expects it to be caught.

The changes are made to a copy of the source, and built apart from the real binary.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

_PROJECT = Path(__file__).parents[2]
_TARGET = _PROJECT / "target" / "mutants"


@dataclass(frozen=True)
class Mutant:
    """It counts as caught only by one of `rules`, which are those that it should break."""

    name: str
    file: str
    sound: str
    broken: str
    run: tuple[str, ...]
    rules: frozenset[str]


_MUTANTS = [
    Mutant(
        name="no-fencing",
        file="crates/store/src/rules/mod.rs",
        sound="task.fence == fence",
        broken="task.fence == fence || true",
        run=("--store", "postgres", "--faults", "20"),
        rules=frozenset({"kept", "terminal", "order", "effects"}),
    ),
    Mutant(
        name="early-reply",
        file="crates/engine/src/lifecycle/drive.rs",
        sound="if !matches!(self.state, DriverState::MayDefer(_)) {",
        broken="if let DriverState::MustCommit(it) | DriverState::MayDefer(it) = &self.state"
        " && matches!(it.reply_at, ReplyAt::FirstCommit(..))"
        " && let Some(WaitingRequest { reply_at: ReplyAt::FirstCommit(task, number), channel })"
        " = self.state.take_request() { let _ = channel.send(Ok((task, number))); }"
        " if !matches!(self.state, DriverState::MayDefer(_)) {",
        run=("--store", "sqlite", "--faults", "70"),
        rules=frozenset({"kept"}),
    ),
    Mutant(
        name="unrecorded-start",
        file="crates/engine/src/lifecycle/drive.rs",
        sound="self.machine.set_queued(false, Timestamp::now());",
        broken="",
        run=("--store", "sqlite", "--faults", "12"),
        rules=frozenset({"queue", "effects"}),
    ),
    Mutant(
        name="forgotten-job",
        file="crates/engine/src/agent/source.rs",
        sound="self.outbox.push(Emission::Job(job)).await;",
        broken="drop(Emission::Job(job));",
        run=("--store", "sqlite", "--faults", "30"),
        rules=frozenset({"jobs"}),
    ),
    Mutant(
        name="mixed-credentials",
        file="crates/sources/src/credentials/set.rs",
        sound="return caller.name().to_owned();",
        broken="return String::new();",
        run=("--store", "sqlite", "--faults", "12"),
        rules=frozenset({"credentials"}),
    ),
    Mutant(
        name="no-sync",
        file="crates/store/src/sqlite/open.rs",
        sound="synchronous = FULL",
        broken="synchronous = NORMAL",
        run=("--store", "sqlite", "--faults", "12"),
        rules=frozenset({"kept"}),
    ),
]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/faults mutants", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    names = [mutant.name for mutant in _MUTANTS]
    parser.add_argument("--only", choices=names, action="append", help="try this one (all)")
    options = parser.parse_args()
    for mutant in _MUTANTS:
        if (_PROJECT / mutant.file).read_text().count(mutant.sound) != 1:
            sys.exit(f"{mutant.file} must have `{mutant.sound}` once; bring {__file__} up to date")
    with tempfile.TemporaryDirectory(prefix="duta-mutants-") as directory:
        copy = Path(directory)
        # With new times on its files, so that cargo reuses only the dependencies of earlier builds.
        shutil.copytree(_PROJECT / "crates", copy / "crates", copy_function=shutil.copy)
        shutil.copytree(_PROJECT / ".cargo", copy / ".cargo")
        for name in ("Cargo.toml", "Cargo.lock"):
            shutil.copy(_PROJECT / name, copy)
        chosen = [mutant for mutant in _MUTANTS if mutant.name in (options.only or names)]
        verdicts = [_is_caught(mutant, _build(mutant, copy), options.seed) for mutant in chosen]
    return 0 if all(verdicts) else 1


def _build(mutant: Mutant, copy: Path) -> Path:
    print(f"Building {mutant.name}", flush=True)
    # Written anew, so that cargo cannot take an earlier mutant's build for this one's.
    for other in _MUTANTS:
        (copy / other.file).write_text((_PROJECT / other.file).read_text())
    text = (copy / mutant.file).read_text()
    (copy / mutant.file).write_text(text.replace(mutant.sound, mutant.broken))
    build = ["cargo", "build", "--quiet", "--locked", "--workspace", "--bin", "duta"]
    subprocess.run([*build, "--target-dir", _TARGET], cwd=copy, check=True)
    return (_TARGET / "debug" / "duta").replace(_TARGET / mutant.name)


def _is_caught(mutant: Mutant, duta: Path, seed: int) -> bool:
    script = str(_PROJECT / "scripts" / "faults")
    command = [script, *mutant.run, "--seed", str(seed), "--duta", str(duta)]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    print(run.stdout, end="")
    broken = mutant.rules.intersection(re.findall(r"^VIOLATION (\w+):", run.stdout, re.MULTILINE))
    verdict = f"caught, by {', '.join(sorted(broken))}" if broken else "NOT caught"
    print(f"{mutant.name}: {verdict}\n", flush=True)
    return bool(broken)


if __name__ == "__main__":
    sys.exit(main())
