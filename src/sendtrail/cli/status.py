import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import msgspec
import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.dispatch import describe_pauses
from sendtrail.cli.options import Json
from sendtrail.cli.output import plain, print_columns, print_json, print_table
from sendtrail.cli.reputation import print_ranking
from sendtrail.domain.health.checks import check_disks
from sendtrail.domain.health.findings import Finding, worst_first
from sendtrail.domain.reputation.standings import Standing
from sendtrail.domain.sending.holds import Pause
from sendtrail.errors import SendtrailError
from sendtrail.infra.environment import load_settings, stack_hint
from sendtrail.infra.service import console_url, gateway_url, portal_url, sender_url
from sendtrail.infra.settings import Settings
from sendtrail.local.status import stack_status
from sendtrail.operations.status import GetStatus, Status, get_status

_UNPROVABLE = {
    "disabled": "the webhook was disabled",
    "unsubscribed": "the webhook lacked subscriptions",
    "no_webhook": "the webhook was replaced",
    "expired": "Resend no longer has the events",
}


def status(
    show_secrets: Annotated[
        bool, typer.Option("--show-secrets", help="Add the Kafka settings and the database URL.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Show the deployment's state. Exits with 1 if a health check fails."""
    settings = load_settings()
    report = _report(settings)
    if show_secrets:
        url = settings.database_url and settings.database_url.get_secret_value()
        report |= {"kafka": settings.kafka, "database_url": url}
        if settings.mode == "sandbox":
            report["sandbox_api_key"] = settings.resend_access()[1]
    if as_json:
        print_json(report)
    else:
        _print_for_people(report)
    if not report["ready"]:
        raise typer.Exit(1)


def _report(settings: Settings) -> dict[str, Any]:
    report: dict[str, Any] = {}
    findings, is_running = [], True
    if settings.stack_dir:
        stack = stack_status(settings.stack_dir)
        report["urls"] = {
            "gateway": gateway_url(settings),
            "sender": sender_url(settings),
            "console": console_url(settings),
            "portal": portal_url(settings),
        }
        if settings.mode == "sandbox":
            report["urls"]["resend"] = settings.resend_access()[0]
        report["processes"] = [asdict(process) for process in stack.processes]
        faults = [f"{name} is not ready." for name in stack.unready()]
        if not (is_running := stack.supervised):
            faults = [f"`up` is not running.{stack_hint(settings)}"]
        findings = [Finding("processes", "failed", fault) for fault in faults]
    try:
        deployment = _read_status() if is_running else None
    except SendtrailError as error:
        findings.append(Finding("database", "failed", str(error)))
        deployment = None
    if deployment:
        report = asdict(deployment) | report
    # A full disk may be why nothing else can be read.
    findings += deployment.health if deployment else check_disks(settings)
    findings = worst_first(findings)
    problems = [finding.detail for finding in findings if finding.result == "failed"]
    health = [asdict(finding) for finding in findings]
    return report | {"ready": not problems, "problems": problems, "health": health}


def _read_status() -> Status:
    with calling() as context:
        return get_status(context, GetStatus.parse({}))


def _print_for_people(report: dict[str, Any]) -> None:
    remarks = [finding for finding in report["health"] if finding["result"] != "ok"]
    if not report["ready"]:
        print("Not ready.")
    else:
        print("Ready, as far as is known. Note these:" if remarks else "Ready.")
    for finding in remarks:
        print(f"{finding['result']}:", "\n".join(map(plain, finding["detail"].splitlines())))
        if finding["cure"] and finding["result"] != "unknown":
            print(textwrap.indent(finding["cure"], "  "))
    facts = ["mode", "installed_at", "gaps", "urls", "kafka", "database_url", "sandbox_api_key"]
    if lines := [(name.replace("_", " "), report[name]) for name in facts if name in report]:
        print()
        print_columns(lines)
    if completeness := report.get("completeness"):
        print("", *_describe_completeness(**completeness), sep="\n")
    if sending := report.get("sending"):
        _print_backlog(sending)
    if ranking := report.get("reputation"):
        print()
        print_ranking(msgspec.convert(ranking, list[Standing]))
    for table in filter(None, map(report.get, ["consumers", "processes"])):
        print()
        print_table(table, list(table[0]))


def _print_backlog(backlog: dict[str, Any]) -> None:
    if counts := {name: count for name, count in backlog.items() if count and type(count) is int}:
        print(f"\nUnsettled messages: {plain(counts)}")
    if stoppage := backlog["stoppage"]:
        print(f"Mail is held since {plain(stoppage['since'])}.")
    for line in describe_pauses(Pause(**pause) for pause in backlog["pauses"]):
        print(line)


def _describe_completeness(**state: Any) -> Iterator[str]:
    if state["since"]:
        times = f"{plain(state['since'])} to {plain(state['complete_until'])}"
        yield f"The archive is proven complete from {times}."
        yield (
            f"That covers only webhook {plain(state['webhook_id'])}. "
            "Each Resend account needs an installation of its own."
        )
    else:
        yield "The archive has not been checked against Resend."
    for span in state["unprovable"]:
        times = f"{plain(span['since'])} to {plain(span['until'] or 'now')}"
        yield f"But {times} is unprovable: {_UNPROVABLE[span['cause']]}."
    if state["retrying"] or state["to_fetch"]:
        done = f" That should be done by {plain(state['done_at'])}." if state["done_at"] else ""
        yield (
            f"Missing: {state['retrying']} events that Resend is still retrying, "
            f"and {state['to_fetch']} that we must fetch.{done}"
        )
    elif state["since"]:
        other = "other " * bool(state["unprovable"])
        yield f"No {other}event is known to be missing, as of {plain(state['checked_until'])}."
