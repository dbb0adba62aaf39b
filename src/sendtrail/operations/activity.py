"""Who changed what."""

from functools import partial

from pydantic import Field

from sendtrail.domain.access import activity
from sendtrail.domain.access.activity import Activity
from sendtrail.operations.caller import Context
from sendtrail.operations.operation import Time, query
from sendtrail.operations.paging import Page, PageRequest, Total

_MOST_COUNTED = 10_000


class ListActivity(PageRequest):
    name: str | None = Field(None, max_length=1000)
    """Only the changes of this person, or of the key with this id."""
    since: Time | None = None
    until: Time | None = None


@query("activity:read")
def list_activity(context: Context, request: ListActivity) -> Page[Activity]:
    """List the changes made with the command, the API and the console, the newest first."""
    fetch = partial(
        activity.list_activity,
        context.db,
        before=request.last_key(int),
        name=request.name,
        since=request.since,
        until=request.until,
    )
    return request.page(fetch, lambda entry: entry.id)


@query("activity:read")
def total_activity(context: Context, request: ListActivity) -> Total:
    """Count only as far as a page can wait for."""
    entries = activity.list_activity(
        context.db, _MOST_COUNTED, name=request.name, since=request.since, until=request.until
    )
    count = sum(1 for _ in entries)
    return Total(count, more=count == _MOST_COUNTED)
