"""What a history is made of. Times are seconds since the epoch, on the clock that Duta reads."""

from dataclasses import dataclass, field
from typing import Literal

TERMINAL = frozenset({"completed", "failed", "canceled", "rejected"})
WAITING = frozenset({"input_required", "auth_required"})
RUNNING = frozenset({"submitted", "working"})

# A 429 and a 503.
TRY_LATER = frozenset({"LIMIT_EXCEEDED", "UNAVAILABLE"})
# Outcomes that say nothing of a task: a refusal, no connection, a lost one, silence, and a client
# that hung up.
INCONCLUSIVE = TRY_LATER | {"refused", "broken", "timeout", "left"}

Skill = Literal["quote", "book", "count", "export", "render", "reserve"]
# The API accepts these at once, and Duta has to follow them to their end.
FOLLOWED: tuple[Skill, ...] = ("export", "render")
# These need a scope, which each caller's narrow key lacks.
SCOPED: tuple[Skill, ...] = ("book", "count", "render")
# Its source takes only `MAX_CALLS` calls at once on each replica, so its tasks have to queue.
QUEUED: Skill = "reserve"
MAX_CALLS = 1

# Every secret for the API starts so, which lets the checker find one in any text.
SECRET_PREFIX = "secret-"
# The owner of the source's own secret, which no caller's request may have.
SHARED = "nobody"

Operation = Literal[
    "send",
    "submit",
    "stream",
    "tool",
    "get",
    "list",
    "cancel",
    "subscribe",
    "hook",
    "grant",
    "deny",
]
FaultKind = Literal[
    "kill",
    "power cut",
    "full disk",
    "short pause",
    "long pause",
    "rolling restart",
    "database restart",
    "database crash",
    "failover",
    "old primary",
    "cut",
    "cut at commit",
    "short stall",
    "long stall",
]


@dataclass(frozen=True)
class Status:
    state: str
    time: float
    text: str = ""


@dataclass(frozen=True)
class Chunk:
    artifact: str
    parts: tuple[str, ...]
    append: bool = False
    last: bool = True


@dataclass(frozen=True)
class Artifact:
    id: str
    parts: tuple[str, ...]


@dataclass(frozen=True)
class View:
    """A whole task. `job` is the token in its first message, and `messages` are ids."""

    job: str
    context: str
    status: Status
    artifacts: tuple[Artifact, ...]
    messages: tuple[str, ...]


@dataclass(frozen=True)
class Result:
    """What an MCP tool returned."""

    failed: bool
    text: str


@dataclass(frozen=True)
class Sighting:
    """Something that was shown of a task, with its event's number if the wire has one.

    `is_repeat` says that the task was marked as the reply to a repeated message.
    """

    time: float
    task: str
    shown: View | Status | Chunk | Result
    number: int | None = None
    is_repeat: bool = False

    @property
    def status(self) -> Status | None:
        shown = self.shown.status if isinstance(self.shown, View) else self.shown
        return shown if isinstance(shown, Status) else None

    @property
    def is_end(self) -> bool:
        return self.status is not None and self.status.state in TERMINAL


@dataclass(frozen=True)
class Run:
    """The first record. `disk` says how a disk is made full, where one is."""

    store: str
    seed: int
    faults: int
    replicas: int
    disk: str = ""
    # On PostgreSQL, "sync" or "async": whether the standby has every commit at a failover.
    replication: str = ""


@dataclass(frozen=True)
class Job:
    """Work that a caller is about to ask for. Its token is in the input, so it marks the task."""

    token: str
    time: float
    caller: str
    skill: Skill
    millis: int = 0
    lines: int = 0
    gated: bool = False
    # The API accepts it, and says later that it has failed.
    fails: bool = False
    # The API answers its first request with a 429.
    busy: bool = False

    @property
    def is_followed(self) -> bool:
        return self.skill in FOLLOWED

    @property
    def needs_scope(self) -> bool:
        return self.skill in SCOPED

    def admits(self, is_narrow: bool) -> bool:
        """Whether that key of its caller's may reach it."""
        return not (is_narrow and self.needs_scope)

    @property
    def has_effects(self) -> bool:
        return self.skill in ("book", QUEUED) or self.is_followed

    @property
    def request_millis(self) -> int:
        """For how long its first request, or its command, is under way."""
        return 0 if self.is_followed else self.millis


@dataclass
class Call:
    """One request, and all that came back. `outcome` is "ok", or what went wrong."""

    operation: Operation
    caller: str
    wire: str
    replica: int
    start: float
    end: float = 0.0
    outcome: str = "left"
    detail: str = ""
    task: str = ""
    job: str = ""
    # The id of the message that it sent.
    message: str = ""
    after: int | None = None
    # The task that an error said had been accepted all the same.
    accepted: str = ""
    # A list's `totalSize`.
    total: int | None = None
    sightings: list[Sighting] = field(default_factory=list)
    # It was made with the caller's narrow key.
    is_narrow: bool = False


@dataclass(frozen=True)
class Work:
    """A request that the back end took on. It gives out `receipt` only after the job's time.

    `key` is the request's `Idempotency-Key`.
    """

    job: str
    time: float
    caller: str
    replica: int
    receipt: str
    key: str = ""


@dataclass(frozen=True)
class Answered:
    """The back end is about to answer a request of the skill whose tasks queue."""

    job: str
    time: float


@dataclass(frozen=True)
class TurnedAway:
    """A request that the back end answered with a 429, whose body has `receipt`."""

    job: str
    time: float
    receipt: str
    key: str


@dataclass(frozen=True)
class Poll:
    """A request for a followed job's status or result. `is_over` says that the job had ended."""

    job: str
    time: float
    caller: str
    replica: int
    is_over: bool


@dataclass(frozen=True)
class Cancellation:
    """A request to the back end to cancel a followed job."""

    job: str
    time: float
    caller: str


@dataclass(frozen=True)
class Secret:
    """A secret for the back end, which is in its owner's file from `time` until the next one."""

    owner: str
    value: str
    time: float


@dataclass(frozen=True)
class Credential:
    """The secret that a request to the back end had. There is one for each request of any kind."""

    job: str
    time: float
    replica: int
    line: str
    secret: str


@dataclass(frozen=True)
class Hook:
    """A webhook. It is owed every event if it came with the message, else those after `since`."""

    name: str
    job: str
    whole_tasks: bool
    since: float | None = None


@dataclass(frozen=True)
class Delivery:
    """A post to a webhook. The sighting's number is that of its `Idempotency-Key`."""

    hook: str
    series: str
    sighting: Sighting
    accepted: bool


@dataclass(frozen=True)
class Fault:
    """With no replica, it hits them all. The steps of a rolling restart share a number."""

    number: int
    kind: FaultKind
    replica: int | None
    start: float
    end: float
    detail: str = ""
    # For a power cut, the writes since the last one, and those of them that it dropped.
    writes: int = 0
    dropped: int = 0


@dataclass(frozen=True)
class Trouble:
    """A replica did what nobody asked of it. If it failed to start, `since` is when it began."""

    replica: int
    time: float
    what: str
    since: float | None = None


@dataclass(frozen=True)
class Final:
    """A task once all is quiet: as it is read, and its log as it is replayed from event 1."""

    task: str
    view: View
    log: tuple[Sighting, ...]


@dataclass(frozen=True)
class Listing:
    """All the pages of a list once all is quiet, and the `totalSize` of each."""

    caller: str
    replica: int
    tasks: tuple[str, ...]
    totals: tuple[int, ...]
    state: str = ""
    context: str = ""
    is_narrow: bool = False


@dataclass(frozen=True)
class Audited:
    """An audit record of a change to a task."""

    task: str
    caller: str
    operation: str
    outcome: str


@dataclass(frozen=True)
class Trail:
    """The audit trail once all is quiet, and why it does not verify if it does not."""

    flaw: str
    changes: tuple[Audited, ...]
    gaps: int = 0


Record = (
    Run
    | Job
    | Call
    | Work
    | Answered
    | TurnedAway
    | Poll
    | Cancellation
    | Secret
    | Credential
    | Hook
    | Delivery
    | Fault
    | Trouble
    | Final
    | Listing
    | Trail
)
