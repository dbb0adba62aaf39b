import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sendtrail.cli.calling import calling, print_pages
from sendtrail.cli.options import Json, Limit, Tenant
from sendtrail.cli.output import plain, print_columns, print_email, print_json, print_outcome
from sendtrail.domain.journeys.files import read_toml
from sendtrail.domain.journeys.journey import Journey
from sendtrail.errors import SendtrailError
from sendtrail.infra.encoding import as_dict
from sendtrail.operations import journey_previews, journeys

app = typer.Typer()

Id = Annotated[str, typer.Argument(metavar="ID", help="A journey's id.")]
IdOrFile = Annotated[str, typer.Argument(help="A journey's id, or a file that ends in .toml.")]
AsTenant = Annotated[str | None, typer.Option(help="Use this tenant's sender and partials.")]
Locale = Annotated[str | None, typer.Option(help="Such as de or pt-BR.")]
Variables = Annotated[
    str, typer.Option(metavar="JSON", help="By default those of the journey's sample.")
]


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(help="A journey, in TOML.")], as_json: Json = False
) -> None:
    """Create a journey, or replace the one with its id."""
    request = journeys.ApplyJourney.parse(read_toml(Journey, file).as_written())
    with calling() as context:
        print_outcome(applied := journeys.apply_journey(context, request), as_json=as_json)
    if not as_json:
        print(f"Its variables: {plain(applied.variables)}")


@app.command("list")
def list_(tenant: Tenant = None, limit: Limit = None, as_json: Json = False) -> None:
    """List the journeys."""
    columns = ["id", "trigger_key", "name", "status", "tenant", "steps", "variables", "locked_by"]
    empty = "No journey. `journeys apply FILE` makes one."
    with calling() as context:
        request = journeys.ListJourneys.parse({"tenant": tenant})
        print_pages(
            journeys.list_journeys, context, request, [*columns, "problems"], limit, as_json, empty
        )


@app.command()
def show(
    journey_id: Id,
    number: Annotated[int | None, typer.Option("--version", help="An earlier version.")] = None,
    as_json: Json = False,
) -> None:
    """Print a journey, with its definition."""
    with calling() as context:
        found: Any = (
            journeys.get_journey(context, journeys.JourneyId.parse({"id": journey_id}))
            if number is None
            else journeys.get_journey_version(
                context, journeys.VersionNumber.parse({"id": journey_id, "number": number})
            )
        )
    if as_json:
        print_json(found)
    else:
        print_columns(
            [(n.replace("_", " "), v) for n, v in as_dict(found).items() if n != "definition"]
        )
        print(json.dumps(found.definition.as_written(), indent=2))


@app.command()
def preview(
    journey: IdOrFile,
    step: Annotated[int | None, typer.Option(min=1, help="Only this step.")] = None,
    part: Annotated[
        Literal["html", "text"] | None,
        typer.Option(help="Print only this, exactly as it is sent, of the first step or --step."),
    ] = None,
    tenant: AsTenant = None,
    locale: Locale = None,
    variables: Variables = "{}",
    as_json: Json = False,
) -> None:
    """Render a journey with sample variables. Nothing is stored or sent."""
    request = journey_previews.PreviewJourney.parse(_trial(journey, tenant, locale, variables))
    with calling() as context:
        rendered = journey_previews.preview_journey(context, request)
    if (step or 1) > len(rendered.steps):
        raise SendtrailError(f"There is no step {step or 1}.")
    if as_json:
        print_json(rendered)
    elif part:
        if (body := getattr(rendered.steps[(step or 1) - 1], part)) is None:
            raise SendtrailError(f"Step {step or 1} has no {part}.")
        sys.stdout.write(body)
    else:
        for number, content in enumerate(rendered.steps, 1):
            if step in (None, number):
                print(f"Step {number}")
                print_email(
                    {"from": rendered.sender, "reply_to": rendered.reply_to} | as_dict(content)
                )


@app.command("test")
def send_test(
    journey: IdOrFile,
    to: Annotated[str, typer.Option(help="Who gets it.")],
    step: int = 1,
    tenant: AsTenant = None,
    locale: Locale = None,
    variables: Variables = "{}",
    as_json: Json = False,
) -> None:
    """Really send one step now, with sample variables."""
    fields = _trial(journey, tenant, locale, variables) | {"to": to, "step": step}
    request = journey_previews.SendTestEmail.parse(fields)
    with calling() as context:
        print_outcome(journey_previews.send_test_email(context, request), as_json=as_json)


@app.command()
def versions(journey_id: Id, limit: Limit = None, as_json: Json = False) -> None:
    """List a journey's versions, the newest first."""
    request = journeys.ListVersions.parse({"id": journey_id})
    columns, empty = ["number", "saved_at", "saved_by", "status"], "No version is kept."
    with calling() as context:
        print_pages(
            journeys.list_journey_versions, context, request, columns, limit, as_json, empty
        )


@app.command()
def restore(
    journey_id: Id,
    number: Annotated[int, typer.Argument(help="As `journeys versions` lists it.")],
    as_json: Json = False,
) -> None:
    """Save an earlier version as the newest. The status, trigger key and tenant stay."""
    request = journeys.RestoreVersion.parse({"id": journey_id, "number": number})
    with calling() as context:
        print_outcome(journeys.restore_journey_version(context, request), as_json=as_json)


def _trial(journey: str, tenant: str | None, locale: str | None, variables: str) -> dict[str, Any]:
    fields: dict[str, Any] = {"tenant": tenant, "locale": locale, "variables": None}
    with suppress(ValueError, RecursionError):
        fields["variables"] = json.loads(variables)
    if not isinstance(fields["variables"], dict):
        raise SendtrailError('--variables must be a JSON object, such as {"name": "Ida"}.')
    if journey.lower().endswith(".toml"):
        return fields | {"journey": read_toml(Journey, Path(journey)).as_written()}
    return fields | {"id": journey}
