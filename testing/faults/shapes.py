"""Reads tasks and events, in the JSON of either version, into what the checker compares."""

import json
import re
from datetime import datetime

from faults.history import now
from faults.records import Artifact, Chunk, Sighting, Status, View
from faults.web import Json

_TOKEN = re.compile(r"job\d+")
_NAMES_OF_V03 = {
    "task": "task",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}


def sighting(document: Json, number: int | None = None) -> Sighting:
    """Takes 1.0's `StreamResponse`, or 0.3's object with a `kind`."""
    if document.get("kind") in _NAMES_OF_V03:
        document = {_NAMES_OF_V03[document["kind"]]: document}
    match document:
        case {"task": task}:
            is_repeat = task.get("metadata", {}).get("duta/repeat") is True
            return Sighting(now(), task["id"], _view(task), number, is_repeat)
        case {"statusUpdate": update}:
            return Sighting(now(), update["taskId"], _status(update["status"]), number)
        case {"artifactUpdate": update}:
            artifact = _artifact(update["artifact"])
            append, last = update.get("append", False), update.get("lastChunk", False)
            chunk = Chunk(artifact.id, artifact.parts, append, last)
            return Sighting(now(), update["taskId"], chunk, number)
    raise ValueError(f"neither a task nor an event: {document}")


def _view(task: Json) -> View:
    history = task.get("history", [])
    token = _TOKEN.search(json.dumps(history[0]["parts"])) if history else None
    return View(
        job=token[0] if token else "",
        context=task["contextId"],
        status=_status(task["status"]),
        artifacts=tuple(map(_artifact, task.get("artifacts", []))),
        messages=tuple(message["messageId"] for message in history),
    )


def _status(status: Json) -> Status:
    parts = status.get("message", {}).get("parts", [])
    return Status(
        state=status["state"].removeprefix("TASK_STATE_").lower().replace("-", "_"),
        time=datetime.fromisoformat(status["timestamp"]).timestamp(),
        text="".join(part.get("text", "") for part in parts),
    )


def _artifact(artifact: Json) -> Artifact:
    parts = (
        json.dumps(part["data"], sort_keys=True) if "data" in part else part["text"]
        for part in artifact["parts"]
    )
    return Artifact(artifact["artifactId"], tuple(parts))
