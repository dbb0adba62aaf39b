import textwrap
from dataclasses import asdict

import typer

from sendtrail.cli.options import Json
from sendtrail.cli.output import plain, print_json
from sendtrail.infra.environment import load_settings
from sendtrail.operations.doctor import examine


def doctor(as_json: Json = False) -> None:
    """Check the set-up and the health, here and at Resend. Exits with 1 if a check fails."""
    failed = False
    for finding in examine(load_settings()):
        failed |= finding.result == "failed"
        if as_json:
            print_json(asdict(finding))
        else:
            print(f"{finding.result}: {finding.check}: {plain(finding.detail)}")
            print(textwrap.indent(f"{finding.cure}\n", "  ") if finding.cure else "", end="")
    if failed:
        raise typer.Exit(1)
