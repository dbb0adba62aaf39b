from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from sendtrail.cli.calling import calling
from sendtrail.cli.options import Json, Limit, Tenant, time_option
from sendtrail.cli.output import print_listing
from sendtrail.infra.encoding import as_dict
from sendtrail.operations.paging import all_rows
from sendtrail.operations.rates import ListRates, list_rates

_RATES = ["delivery_rate", "bounce_rate", "complaint_rate"]
_COLUMNS = ["day", "tenant", "sent", "delivered", "bounced", "complained", *_RATES]


def rates(
    tenant: Tenant = None,
    since: Annotated[datetime | None, time_option("From the day of, not 30 days back")] = None,
    until: Annotated[datetime | None, time_option("Days that began before")] = None,
    limit: Limit = None,
    as_json: Json = False,
) -> None:
    """Show each tenant's delivery, bounce and complaint rates by UTC day, the latest first."""
    request = ListRates.parse({"tenant": tenant, "since": since, "until": until})
    with calling() as context:

        def fetch(most: int | None) -> Iterator[object]:
            for row in map(as_dict, all_rows(list_rates, context, request, most)):
                shares = {name: f"{row[name]:.2%}" for name in _RATES if row[name] is not None}
                yield row if as_json else row | shares

        print_listing(fetch, _COLUMNS, limit=limit, as_json=as_json, empty="No mail on those days.")
