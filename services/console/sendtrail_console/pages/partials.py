"""What journeys share: layouts, partials and the tenants' senders."""

from typing import Any

from sendtrail.domain.journeys.partials import Partial
from sendtrail.errors import SendtrailError
from sendtrail.operations import partials, senders
from sendtrail.operations.paging import PageRequest, all_rows
from sendtrail_console.context import Page, Redirect, RequestContext, Routes, url
from sendtrail_console.differences import differences
from sendtrail_console.journey_form import (
    OF_A_TRANSLATION,
    Form,
    labelled_texts,
    locales_in,
    translations_of,
    typed_rows,
)

routes = Routes()

_FIELDS = ("id", "tenant", "html", "text")


@routes.view("/partials")
def listing(context: RequestContext) -> Page:
    rows = all_rows(partials.list_partials, context, partials.ListPartials.parse({}))
    return Page("partials.html", {"partials": list(rows)})


@routes.view("/partial")
def open_editor(context: RequestContext) -> Page:
    if not context.text("id"):
        return _editor(_form_of(None), "")
    stored = partials.get_partial(context, _named(context))
    return _editor(_form_of(stored.definition), stored.version)


@routes.view("/partial/save", "POST")
def save(context: RequestContext) -> Page | Redirect:
    form: Form = {name: context.fields.get(name, "") for name in _FIELDS}
    form["translations"] = typed_rows(context.fields, OF_A_TRANSLATION, "locale")
    version = context.text("replace") or context.text("version") or ""
    try:
        fields = {"id": context.text("id"), "tenant": context.text("tenant"), "version": version}
        fields |= {"html": form["html"] or None, "text": form["text"] or None}
        request = partials.ApplyPartial.parse(
            fields | {"locales": locales_in(form["translations"])}
        )
        saved = partials.apply_partial(context, request)
    except SendtrailError as error:
        context.forms.refuse(error, context.fields)
        conflict = _conflict(context, form) if getattr(error, "field", None) == "version" else None
        return _editor(form, version, getattr(error, "status", 503), conflict)
    return context.after_change(url("/partial", id=saved.id, tenant=saved.tenant))


@routes.view("/partial/delete", "POST")
def delete(context: RequestContext) -> Redirect:
    partials.delete_partial(context, _named(context))
    return context.after_change("/partials")


@routes.view("/senders")
def list_senders(context: RequestContext) -> Page:
    rows = all_rows(senders.list_senders, context, PageRequest.parse({}))
    return Page("senders.html", {"senders": list(rows)})


@routes.view("/senders/set", "POST")
def set_sender(context: RequestContext) -> Redirect:
    fields = {"name": context.required("tenant"), "from": context.required("from")}
    request = senders.SetSender.parse(fields | {"reply_to": context.text("reply_to")})
    senders.set_sender(context, request)
    return context.after_change("/senders")


@routes.view("/senders/remove", "POST")
def remove_sender(context: RequestContext) -> Redirect:
    senders.remove_sender(context, senders.SenderOwner.parse({"name": context.required("tenant")}))
    return context.after_change("/senders")


def _editor(
    form: Form, version: str, status: int = 200, conflict: dict[str, Any] | None = None
) -> Page:
    if all(translation["locale"] for translation in form["translations"]):
        form["translations"].append(dict.fromkeys(OF_A_TRANSLATION, ""))
    return Page("partial.html", {"form": form, "version": version, "conflict": conflict}, status)


def _conflict(context: RequestContext, form: Form) -> dict[str, Any]:
    """If it was deleted meanwhile, saving makes it anew."""
    listed = all_rows(partials.list_partials, context, partials.ListPartials.parse({}))
    named = _named(context)
    if not any((each.id, each.tenant) == (named.id, named.tenant) for each in listed):
        return {"version": "", "changes": {}}
    stored = partials.get_partial(context, named)
    changes = differences(labelled_texts(_form_of(stored.definition)), labelled_texts(form))
    return {"version": stored.version, "changes": changes}


def _form_of(partial: Partial | None) -> Form:
    written = partial.as_written() if partial else {}
    texts = {name: written.get(name, "").replace("\r\n", "\n") for name in _FIELDS}
    return texts | {"translations": translations_of(written)}


def _named(context: RequestContext) -> partials.PartialId:
    return partials.PartialId.parse({name: context.text(name) for name in ("id", "tenant")})
