"""Who may use the console. The HTTP API has none of these, so that no key can become a person."""

from dataclasses import dataclass

from sendtrail.domain.access import sign_ins
from sendtrail.domain.access.sign_ins import Role, SignIn
from sendtrail.errors import RefusedError
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query


class SignInName(Request):
    name: str


class AddSignIn(SignInName):
    role: Role
    only_new: bool = False
    """Refuse a name that is in use, and so change nobody's role."""


class RenewSignIn(SignInName):
    role: Role | None = None
    """By default the one that the person has."""


@dataclass(frozen=True)
class SignInLink:
    name: str
    role: Role
    link: str

    def summary(self) -> str:
        return f"Made a sign-in link for {self.name}, as {self.role}."


@dataclass(frozen=True)
class RevokedSignIn:
    name: str
    revoked: bool = True

    def summary(self) -> str:
        return f"Revoked the sign-in of {self.name}, with its links and sessions."


@change("admin", "Add a sign-in")
def add_sign_in(context: Context, request: AddSignIn) -> SignInLink:
    if request.only_new and _find(context, request.name):
        message = f"{request.name} has a sign-in already. Make them a new link instead."
        raise RefusedError("conflict", message, field="name")
    return _link(context, request.name, request.role)


@change("admin", "Renew a sign-in")
def renew_sign_in(context: Context, request: RenewSignIn) -> SignInLink:
    """Make a new link for a person who has not been revoked."""
    if not (person := _find(context, request.name)):
        raise no_such("sign-in", request.name)
    return _link(context, person.name, request.role or person.role)


@query("admin")
def list_sign_ins(context: Context, request: Request) -> list[SignIn]:
    return sign_ins.list_sign_ins(context.db)


@change("admin", "Revoke a sign-in")
def revoke_sign_in(context: Context, request: SignInName) -> RevokedSignIn:
    if not sign_ins.revoke(context.db, request.name):
        raise no_such("sign-in", request.name)
    return RevokedSignIn(request.name)


def _find(context: Context, name: str) -> SignIn | None:
    return next((known for known in sign_ins.list_sign_ins(context.db) if known.name == name), None)


def _link(context: Context, name: str, role: Role) -> SignInLink:
    return SignInLink(name, role, sign_ins.issue_link(context.db, context.settings, name, role))
