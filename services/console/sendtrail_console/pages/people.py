"""Who may use the console."""

from sendtrail.errors import RefusedError
from sendtrail.operations import sign_ins
from sendtrail.operations.operation import Request
from sendtrail_console.context import Page, Redirect, RequestContext, Routes

routes = Routes()


@routes.view("/people")
def listing(context: RequestContext) -> Page:
    return _listing(context, None)


@routes.view("/people/invite", "POST")
def invite(context: RequestContext) -> Page:
    fields = {"name": context.text("name"), "role": context.text("role"), "only_new": True}
    return _listing(context, sign_ins.add_sign_in(context, sign_ins.AddSignIn.parse(fields)))


@routes.view("/people/link", "POST")
def renew(context: RequestContext) -> Page:
    role = context.text("role")
    name = _another(context) if role else context.text("name")
    request = sign_ins.RenewSignIn.parse({"name": name, "role": role})
    return _listing(context, sign_ins.renew_sign_in(context, request))


@routes.view("/people/revoke", "POST")
def revoke(context: RequestContext) -> Redirect:
    sign_ins.revoke_sign_in(context, sign_ins.SignInName.parse({"name": _another(context)}))
    return context.after_change("/people")


def _listing(context: RequestContext, made: sign_ins.SignInLink | None) -> Page:
    people = sign_ins.list_sign_ins(context, Request()) if context.person.is_admin else []
    return Page("people.html", {"people": people, "made": made})


def _another(context: RequestContext) -> str:
    """So the last admin cannot lock everyone out."""
    if (name := context.required("name")) == context.person.name:
        raise RefusedError("conflict", "Only another admin can revoke you or change your role.")
    return name
