"""The list of journeys, and the versions of one."""

from sendtrail.operations import journeys
from sendtrail.operations.paging import all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.differences import differences
from sendtrail_console.journey_form import form_of, labelled_texts

routes = Routes()


@routes.view("/journeys")
def listing(context: RequestContext) -> Page:
    rows = all_rows(journeys.list_journeys, context, journeys.ListJourneys.parse({}))
    return Page("journeys.html", {"journeys": list(rows)})


@routes.view("/journey/versions")
def versions(context: RequestContext) -> Page:
    named = {"id": context.required("id")}
    stored = journeys.get_journey(context, journeys.JourneyId.parse(named))
    rows = all_rows(journeys.list_journey_versions, context, journeys.ListVersions.parse(named))
    changes = None
    if number := context.number("number"):
        request = journeys.VersionNumber.parse(named | {"number": number})
        earlier = journeys.get_journey_version(context, request).definition
        changes = differences(*(labelled_texts(form_of(j)) for j in (stored.definition, earlier)))
    values = {"journey": stored, "versions": list(rows), "number": number, "changes": changes}
    return Page("journey_versions.html", values)


@routes.view("/journey/restore", "POST")
def restore(context: RequestContext) -> Redirect:
    fields = {name: context.text(name) for name in ("id", "number")}
    request = journeys.RestoreVersion.parse(fields | {"version": context.text("counted_version")})
    journeys.restore_journey_version(context, request)
    return context.after_change(url("/journey/versions", id=request.id))
