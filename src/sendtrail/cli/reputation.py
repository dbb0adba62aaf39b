from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

import typer

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Limit
from sendtrail.cli.output import plain, print_json, print_listing, print_table
from sendtrail.domain.reputation.standings import Rates, Standing
from sendtrail.errors import SendtrailError
from sendtrail.infra.invocation import command
from sendtrail.infra.settings import Settings
from sendtrail.operations.paging import all_rows
from sendtrail.operations.reputation import (
    GetReputation,
    ListReputation,
    Reputation,
    get_reputation,
    list_reputation,
)

_RATES = ["emails", "bounces", "complaints"]
_COLUMNS = ["tenant", "verdict", *(f"{w}_{name}" for w in ("hour", "day") for name in _RATES)]


def reputation(
    tenant: Annotated[
        str | None, typer.Option(help="Break this tenant's rates down by journey and tag.")
    ] = None,
    window: Annotated[
        Literal["hour", "day"] | None, typer.Option(help="With --tenant, what to break down.")
    ] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Rank tenants by bounces and complaints over the last hour and day, the worst first."""
    if window and tenant is None:
        raise SendtrailError("--window goes with --tenant. The ranking shows both windows.")
    with calling() as context:
        if tenant is not None:
            request = GetReputation.parse({"tenant": tenant, "window": window})
            found = get_reputation(context, request)
            if as_json:
                print_json(found)
            else:
                _print_breakdown(tenant, found, context.settings)
            return

        def fetch(most: int | None) -> Iterator[object]:
            ranking = all_rows(list_reputation, context, ListReputation.parse({}), most)
            return ranking if as_json else map(_row, ranking)

        empty = "No email was delivered or bounced in the last day."
        print_listing(fetch, _COLUMNS, limit=limit, as_json=as_json, empty=empty)


def print_ranking(ranking: Iterable[Standing]) -> None:
    print_table(map(_row, ranking), _COLUMNS)


def _print_breakdown(tenant: str, found: Reputation, settings: Settings) -> None:
    print_ranking([found.standing])
    if found.streams:
        print(f"\nIn its latest {found.sampled:,} emails of the last {found.window}:")
        rows = ({"by": s.scope, "name": s.name, **_cells(s.rates)} for s in found.streams)
        print_table(rows, ["by", "name", *_RATES])
    if found.sent_elsewhere:
        print(
            f"\n{found.sent_elsewhere:,} of its latest {found.sampled:,} emails did not pass "
            "through Sendtrail. No pause holds such mail: stop it where it is sent."
        )
    if found.standing.verdict == "offending" and found.sent_elsewhere < found.sampled:
        worst = next((s for s in found.streams if s.pausable and s.rates.over_limit), None)
        only = [f"--{worst.scope}", worst.name] if worst else []
        pause = command("dispatch", "pause", "--tenant", tenant, *only, data_dir=settings.data_dir)
        print(f"\nTo hold {'the worst of ' * bool(worst)}its mail:\n  {plain(pause)}")


def _row(standing: Standing) -> dict[str, object]:
    return {"tenant": standing.tenant, "verdict": standing.verdict} | {
        f"{window}_{name}": cell
        for window, rates in standing.windows.items()
        for name, cell in _cells(rates).items()
    }


def _cells(rates: Rates) -> dict[str, object]:
    shares = (rates.bounce_rate, rates.complaint_rate)
    cells = (rates.emails, *(None if share is None else f"{share:.2%}" for share in shares))
    return dict(zip(_RATES, cells, strict=True))
