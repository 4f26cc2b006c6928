"""Reads the audit trail with the operator's commands, beside the servers."""

import asyncio
import json
from asyncio.subprocess import PIPE
from pathlib import Path

from faults.records import Audited, Trail


async def read(duta: Path, *store_flags: str) -> Trail:
    verdict, flaw = await _audit(duta, "verify", *store_flags)
    export, failure = await _audit(duta, "export", *store_flags)
    lines = [json.loads(line) for line in export.splitlines()]
    changes = [
        Audited(line["taskId"], line["caller"], line["operation"], line["outcome"])
        for line in lines
        if "taskId" in line and line["outcome"] != "refused"
    ]
    gaps = sum(line.startswith("Gap:") for line in verdict.splitlines())
    return Trail(flaw or failure, tuple(changes), gaps)


async def _audit(duta: Path, *arguments: str) -> tuple[str, str]:
    """What it printed, and why it failed if it did."""
    command = await asyncio.create_subprocess_exec(
        duta, "audit", *arguments, stdout=PIPE, stderr=PIPE
    )
    out, error = await command.communicate()
    code = command.returncode
    return out.decode(), f"exit {code}: {error.decode()}" if code else ""
