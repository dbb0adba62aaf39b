"""The result of a check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

# The worst first. `unknown` means that the check could not be made.
Result = Literal["failed", "warning", "unknown", "ok"]


@dataclass(frozen=True)
class Finding:
    check: str
    result: Result
    detail: str
    cure: str | None = None


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: get_args(Result).index(finding.result))
