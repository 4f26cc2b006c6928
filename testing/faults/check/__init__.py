"""The checker: a pure function of a history. Each rule yields a line for each violation."""

from collections.abc import Callable, Iterator

from faults.check import (
    audit,
    callers,
    coverage,
    credentials,
    effects,
    gaps,
    jobs,
    kept,
    lists,
    order,
    progress,
    queue,
    repeats,
    scopes,
    webhooks,
)
from faults.check.evidence import Evidence

_RULES: dict[str, Callable[[Evidence], Iterator[str]]] = {
    "kept": kept.check,
    "terminal": order.check_terminal,
    "order": order.check,
    "effects": effects.check,
    "repeats": repeats.check,
    "jobs": jobs.check,
    "queue": queue.check,
    "stuck": progress.check_stuck,
    "failures": progress.check_failures,
    "callers": callers.check,
    "credentials": credentials.check,
    "scopes": scopes.check,
    "lists": lists.check,
    "webhooks": webhooks.check,
    "audit": audit.check,
    "gaps": gaps.check,
    "coverage": coverage.check,
}
# These judge even the jobs that an asynchronous failover may have lost a part of.
_OF_ALL_JOBS = ("stuck", "callers", "credentials", "scopes", "gaps", "coverage")


def violations(evidence: Evidence, takeover: float | None = None) -> Iterator[tuple[str, str]]:
    """Each violation's rule and particulars. Speed is judged only if `takeover` sets a limit."""
    spared = gaps.without_exposed_jobs(evidence)
    for name, rule in _RULES.items():
        yield from ((name, it) for it in rule(evidence if name in _OF_ALL_JOBS else spared))
    if takeover is not None:
        yield from (("takeover", detail) for detail in progress.check_takeover(spared, takeover))
