"""Draws from a seed which fault hits which replica, when, and for how long."""

from dataclasses import dataclass
from random import Random

from faults.records import FaultKind

# The least and the most seconds of each kind. For a kill or a restart, that is the time down. For
# a failover, it is how long the old primary goes on before it crashes.
_SPANS: dict[FaultKind, tuple[float, float]] = {
    "kill": (0, 3),
    "short pause": (0.2, 2),
    "long pause": (12, 15),
    "rolling restart": (0, 0),
    "database restart": (0, 2),
    "database crash": (0, 2),
    "failover": (1, 2),
    "cut": (0, 3),
    "cut at commit": (0.3, 3),
    "short stall": (0.5, 3),
    "long stall": (12, 15),
}
# Each round after the first has these as well.
_EXTRA: list[FaultKind] = ["kill", "kill", "kill", "kill", "cut at commit", "short pause", "cut"]


@dataclass(frozen=True)
class Blow:
    at: float
    kind: FaultKind
    replica: int
    span: float


def draw(seed: int, count: int, replicas: int, gap: float) -> list[Blow]:
    """The first eleven are one of each kind. `gap` is the mean time from one start to the next."""
    random = Random(f"faults {seed}")
    kinds = random.sample(list(_SPANS), len(_SPANS))
    while len(kinds) < count:
        kinds += random.sample([*_SPANS, *_EXTRA], len(_SPANS) + len(_EXTRA))
    blows, at, busy_until = [], 0.0, [0.0] * replicas
    for kind in kinds[:count]:
        at += random.uniform(0, 2 * gap)
        # A replica that is already out of action would not notice.
        at = max(at, min(busy_until))
        replica = random.choice([it for it in range(replicas) if busy_until[it] <= at])
        blows.append(Blow(at, kind, replica, random.uniform(*_SPANS[kind])))
        if kind not in ("database restart", "database crash", "failover"):
            busy_until[replica] = at + blows[-1].span
    return blows
