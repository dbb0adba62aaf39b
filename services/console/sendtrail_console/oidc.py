"""Signing in through an OpenID Connect provider, whose groups decide a person's role.

Authlib does the protocol: discovery, the code flow with PKCE, and the checks of the ID token.
"""

import hmac
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client

from sendtrail.domain.access.sign_ins import Role
from sendtrail.errors import RefusedError, SendtrailError
from sendtrail.infra.service import console_url
from sendtrail.infra.settings import Settings

START, CALLBACK = "/sign-in/oidc", "/sign-in/oidc/callback"
_SECRETS = ("state", "nonce", "code_verifier")
_NOT_BEGUN_HERE = "This sign-in was not begun in this browser, or took too long. Try again."


@dataclass(frozen=True)
class Identity:
    subject: str  # with its issuer. Unlike a name, it never passes to another person.
    name: str
    role: Role | None  # None if no group of theirs has one


class _Client(AsyncOAuth2Mixin[httpx2.Response], AsyncOpenIDMixin, BaseApp[Any]):
    client_cls = AsyncOAuth2Client


class Provider:
    def __init__(self, settings: Settings) -> None:
        if not settings.oidc_client_id:
            raise SendtrailError("SENDTRAIL_OIDC_ISSUER needs SENDTRAIL_OIDC_CLIENT_ID.")
        if not (settings.oidc_admin_groups or settings.oidc_viewer_groups):
            raise SendtrailError(
                "SENDTRAIL_OIDC_ISSUER needs SENDTRAIL_OIDC_ADMIN_GROUPS or "
                "SENDTRAIL_OIDC_VIEWER_GROUPS, or nobody could sign in through it."
            )
        self._settings, self._callback = settings, console_url(settings) + CALLBACK
        secret, issuer = settings.oidc_client_secret, str(settings.oidc_issuer).rstrip("/")
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.oidc_client_id,
            client_secret=secret and secret.get_secret_value(),
            server_metadata_url=f"{issuer}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "timeout": 10},
        )

    async def begin(self) -> tuple[str, str]:
        """Return where to send the browser, and the secrets that it must come back with."""
        with _explaining_failures():
            offered = (await self._client.load_server_metadata()).get("scopes_supported", ())
            usual = f"openid email profile{' groups' if 'groups' in offered else ''}"
            scope = self._settings.oidc_scopes or usual
            begun = await self._client.create_authorization_url(self._callback, scope=scope)
        return begun["url"], ".".join(begun[name] for name in _SECRETS)

    async def finish(self, secrets: str, query: Mapping[str, str]) -> Identity:
        kept = dict(zip(_SECRETS, secrets.split("."), strict=False))
        is_complete = len(kept) == len(_SECRETS) and all(kept.values())
        state = json.dumps(query.get("state"))  # ASCII, whatever was sent
        if not (is_complete and hmac.compare_digest(state, json.dumps(kept["state"]))):
            raise RefusedError("unauthorized", _NOT_BEGUN_HERE)
        if not (code := query.get("code")):
            cause = query.get("error_description") or query.get("error") or "it gave no reason"
            raise RefusedError("forbidden", f"The provider did not sign you in: {cause[:300]}")
        with _explaining_failures():
            claims = await self._claims(code, kept["nonce"], kept["code_verifier"])
        return identity_in(claims, self._settings)

    async def _claims(self, code: str, nonce: str, verifier: str) -> dict[str, Any]:
        client = self._client
        token = await client.fetch_access_token(self._callback, code=code, code_verifier=verifier)
        if not (claims := await client.parse_id_token(token, nonce)):
            raise SendtrailError("The provider gave no ID token.")
        # Some providers keep the groups out of the ID token.
        has_groups = _claim(claims, self._settings.oidc_groups_claim) is not None
        if has_groups or "userinfo_endpoint" not in client.server_metadata:
            return dict(claims)
        return {**await client.userinfo(token={**token, "userinfo": claims}), **claims}


def identity_in(claims: Mapping[str, Any], settings: Settings) -> Identity:
    found = _claim(claims, settings.oidc_groups_claim)
    listed = found if isinstance(found, list) else [found]
    groups = {"*", *(group for group in listed if isinstance(group, str))}
    role: Role | None = None
    if groups.intersection(settings.oidc_admin_groups):
        role = "admin"
    elif groups.intersection(settings.oidc_viewer_groups):
        role = "viewer"
    email = claims.get("email") if claims.get("email_verified") not in (False, "false") else None
    name = str(email or claims.get("preferred_username") or claims["sub"])
    printable = "".join(filter(str.isprintable, name)).strip()
    return Identity(json.dumps([claims["iss"], claims["sub"]]), printable[:90] or "unnamed", role)


def _claim(claims: Mapping[str, Any], name: str) -> object:
    """A name may hold dots itself, as a URL does, or be a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    first, _, rest = name.partition(".")
    return _claim(inner, rest) if isinstance(inner := claims.get(first), dict) else None


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except (AuthlibBaseError, httpx2.HTTPError, RuntimeError, ValueError) as error:
        cause = str(error)[:300] or type(error).__name__
        raise SendtrailError(f"Signing in through the provider failed: {cause}") from error
