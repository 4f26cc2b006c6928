"""The checker: a pure function of a history. Each rule yields a line for each violation."""

from collections.abc import Callable, Iterator

from faults.check import (
    audit,
    callers,
    coverage,
    effects,
    jobs,
    kept,
    lists,
    order,
    progress,
    repeats,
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
    "stuck": progress.check_stuck,
    "failures": progress.check_failures,
    "callers": callers.check,
    "lists": lists.check,
    "webhooks": webhooks.check,
    "audit": audit.check,
    "coverage": coverage.check,
}


def violations(evidence: Evidence, takeover: float | None = None) -> Iterator[tuple[str, str]]:
    """Each violation's rule and particulars. Speed is judged only if `takeover` sets a limit."""
    for name, rule in _RULES.items():
        yield from ((name, detail) for detail in rule(evidence))
    if takeover is not None:
        yield from (("takeover", detail) for detail in progress.check_takeover(evidence, takeover))
