"""What a viewer may see, on the pages' own functions and a real database."""

from contextlib import closing

import pytest

from sendtrail.domain.access import sign_ins
from sendtrail.domain.archive import store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.infra.database import connect
from sendtrail.operations.masking import mask
from sendtrail_console.app import Console
from sendtrail_console.pages import messages, search
from sendtrail_console.rendering import render
from tests.support.deployment import Deployment
from tests.support.webhooks import email_body, raw_event

pytestmark = pytest.mark.xdist_group("viewers")


@pytest.fixture(scope="module")
def installed(servers, tmp_path_factory):
    deployment = Deployment.installed(servers, tmp_path_factory.mktemp("viewers"))
    with closing(deployment), connect(deployment.settings) as db:
        yield db, deployment.settings


@pytest.mark.parametrize(
    ("subject", "shown"),
    [
        ("481516 is your code", "••• is your code"),
        ("Use 481 516 or 48-15-16, within 10 minutes", "Use ••• or •••, within 10 minutes"),
        ("Enter G-481516.", "Enter •••."),
        ("Enter 4 8 1 5", "Enter •••"),
        ("Enter a7f3k9", "Enter •••"),
        ("Enter XKQ-PWZ or XKQPWZ or XKQ PWZ", "Enter ••• or ••• or •••"),
        ("Enter oak-hill-fern or xKqPwz", "Enter ••• or •••"),
        ("Your login code is walnut", "Your login code is •••"),
        ("Password: h!x%q", "Password: •••"),
        ("walnut is your Acme sign-in code", "••• is your Acme sign-in code"),
        ("您的验证码是481516。", "您的验证码是•••。"),
        ("رمز ٤٨١٥١٦", "رمز •••"),
        ("Open https://u:p@acme.example/r/abc?t=x now", "Open https://acme.example/… now"),
        ("Open acme.example/r/abc or acme://r/abc", "Open ••• or •••"),
        ("Reset your password, Ida", "Reset your password, Ida"),
        ("Your 3 PayPal sign-in tips", "Your 3 PayPal sign-in tips"),
    ],
)
def test_codes_and_links_are_masked(subject, shown):
    assert mask(subject) == shown


def test_a_viewer_neither_sees_a_code_nor_finds_it_by_searching(installed):
    db, settings = installed
    subject = "Sign in with 481516 or https://acme.example/magic"
    bounce, tags = {"message": f"No {subject}"}, {"otp": "481516", "category": "login"}
    body = email_body("bounced", email_id="e", subject=subject, bounce=bounce, tags=tags)
    store.add(db, [read_event(raw_event(body), Tenancy("tenant_id"))])
    db.execute(
        """
        INSERT INTO sendtrail.outgoing (
            id, created_at, due_at, step, mode, idempotency_key, journey_id, recipient, domain,
            state, email, variables)
        VALUES ('m', now(), now(), 1, 'live', 'otp:481516', 'j', 'bo@example.com', 'acme.example',
                'queued', json_build_object('subject', %s::text), '{}')
        """,
        [subject],
    )

    console = Console(settings)

    def page(role, view, **fields):
        link = sign_ins.issue_link(db, settings, role, role)
        session = console.open_session(db, link.rpartition("=")[2])
        context = console.visit(db, session, "/", fields)
        shown = view(context)
        return render(shown.template, shown.values | {"context": context})

    lists = [
        (search.events, {}),
        (search.events, {"q": "ida@example.com"}),
        (search.address, {"address": "ida@example.com"}),
        (search.address, {"address": "bo@example.com"}),
    ]
    for view, fields in [*lists, (search.email, {"id": "e"}), (search.email, {"message": "m"})]:
        assert subject in page("admin", view, **fields)
        seen = page("viewer", view, **fields)
        assert ("Sign in with •••" in seen, "481516" in seen, "magic" in seen) == (
            True,
            False,
            False,
        )
    shown = {role: page(role, messages.listing) for role in ("admin", "viewer")}
    assert ("otp:481516" in shown["admin"], "481516" in shown["viewer"]) == (True, False)
    assert "category=login" in page("viewer", search.email, id="e")
    for view, fields in lists:
        found = [
            "Sign in with" in page(role, view, **fields, subject=part)
            for role, part in [
                ("admin", "h 4"),
                ("viewer", "h 4"),
                ("viewer", "/m"),
                ("viewer", "sign"),
            ]
        ]
        assert found == [True, False, False, True]


def test_a_change_of_role_ends_earlier_links_and_sessions(installed):
    db, settings = installed

    def link(role):
        return sign_ins.issue_link(db, settings, "ida", role).rpartition("=")[2]

    session = sign_ins.open_session(db, first := link("viewer"))
    link("viewer")
    assert sign_ins.signed_in(db, session).role == "viewer"
    promoted = link("admin")
    assert (sign_ins.signed_in(db, session), sign_ins.open_session(db, first)) == (None, None)
    assert sign_ins.signed_in(db, sign_ins.open_session(db, promoted)).is_admin
