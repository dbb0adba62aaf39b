"""Who may use the console. Only the command offers these, so that no key can become a person."""

from dataclasses import dataclass

from sendtrail.domain.access import sign_ins
from sendtrail.domain.access.sign_ins import Role, SignIn
from sendtrail.operations.caller import Context, no_such
from sendtrail.operations.operation import Request, change, query


class SignInName(Request):
    name: str


class AddSignIn(SignInName):
    role: Role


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
    link = sign_ins.issue_link(context.db, context.settings, request.name, request.role)
    return SignInLink(request.name, request.role, link)


@query("admin")
def list_sign_ins(context: Context, request: Request) -> list[SignIn]:
    return sign_ins.list_sign_ins(context.db)


@change("admin", "Revoke a sign-in")
def revoke_sign_in(context: Context, request: SignInName) -> RevokedSignIn:
    if not sign_ins.revoke(context.db, request.name):
        raise no_such("sign-in", request.name)
    return RevokedSignIn(request.name)
