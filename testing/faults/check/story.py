"""A task as the census found it, and each state that its log says it went through."""

from dataclasses import dataclass

from faults.records import TERMINAL, Artifact, Chunk, Final, Sighting, Status, View


@dataclass(frozen=True)
class Step:
    """An event, and the task just after it. The first event is the task itself."""

    number: int
    event: View | Status | Chunk
    status: Status
    artifacts: tuple[Artifact, ...]


class Story:
    def __init__(self, final: Final) -> None:
        self.task, self.view = final.task, final.view
        self.steps: list[Step] = []
        status, artifacts = Status("", 0), tuple[Artifact, ...]()
        for entry in final.log:
            match event := entry.shown:
                case View():
                    status, artifacts = event.status, event.artifacts
                case Status():
                    status = event
                case Chunk():
                    artifacts = _with_chunk(artifacts, event)
                case _:
                    continue
            self.steps.append(Step(entry.number or 0, event, status, artifacts))

    @property
    def has_ended(self) -> bool:
        return self.view.status.state in TERMINAL

    @property
    def never_ran(self) -> bool:
        """Whether it says so."""
        return self.has_ended and "never ran" in self.view.status.text

    def places(self, sighting: Sighting) -> list[int]:
        """The indexes of the steps that this can have been. With none, it is not in the log."""
        shown, number = sighting.shown, sighting.number
        if not isinstance(shown, View):
            return [
                index
                for index, step in enumerate(self.steps)
                if step.event == shown and number in (None, step.number)
            ]
        if not self._can_have_had(shown):
            return []
        indexes = list(range(len(self.steps)))
        if number is not None:
            # A caller's message has a number, and no step of its own.
            indexes = [index for index in indexes if self.steps[index].number <= number][-1:]
        state = (shown.status, shown.artifacts)
        return [it for it in indexes if (self.steps[it].status, self.steps[it].artifacts) == state]

    def statuses(self) -> list[Status]:
        return [step.event for step in self.steps if isinstance(step.event, Status)]

    def output(self) -> str:
        return "".join(part for artifact in self.view.artifacts for part in artifact.parts)

    def failed_with(self, words: str) -> bool:
        return self.view.status.state == "failed" and words in self.view.status.text

    def _can_have_had(self, view: View) -> bool:
        earlier = self.view.messages[: len(view.messages)]
        return (view.job, view.context, view.messages) == (
            self.view.job,
            self.view.context,
            earlier,
        )


def _with_chunk(artifacts: tuple[Artifact, ...], chunk: Chunk) -> tuple[Artifact, ...]:
    parts = {artifact.id: artifact.parts for artifact in artifacts}
    before = parts.get(chunk.artifact, ()) if chunk.append else ()
    parts[chunk.artifact] = before + chunk.parts
    return tuple(Artifact(*item) for item in parts.items())
