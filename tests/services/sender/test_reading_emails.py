"""What a caller learns of an email that came through Resend's own API."""

from sendtrail.domain.archive import store
from sendtrail.domain.events.model import read_event
from sendtrail.domain.tenants.tenancy import Tenancy
from sendtrail.operations.timeline import EmailId, get_email
from tests.services.sender.test_emails import IDA, JON, KIM, Front
from tests.support.api import calling
from tests.support.sender import an_email
from tests.support.webhooks import email_body, raw_event


def test_a_tenant_cannot_read_the_reset_link_that_the_platform_sent_for_it(stores):
    front = Front(stores)
    stores.add_tenant("acme", "acme.example")
    key, html = front.new_key(tenant="acme"), "<a href='https://platform.example/reset/1'>"
    for tags in ([], [{"name": "tenant_id", "value": "acme"}]):
        reset = front.send(html=html, tags=tags)
        assert front.get(reset)["html"] == html
        seen = front.get(reset, key)
        assert (seen["html"], seen["last_event"]) == (None, "queued")
    assert front.get(front.send(key, html=html), key)["html"] == html


def test_a_key_whose_tenant_fits_in_no_tag_is_refused_at_once(stores):
    front = Front(stores)
    stores.add_tenant("acme.eu", "acme.example")
    assert "allows in a tag" in str(front.post(an_email(), key=front.new_key(tenant="acme.eu")))


def test_a_permissive_batch_names_a_field_that_postgres_cannot_store(stores):
    batch = [an_email(), an_email(**{"a\0": 1})]
    answer = Front(stores).post(batch, "digest-1", validation="permissive")
    [(index, cause)] = answer["rejections"]
    assert (len(answer["message_ids"]), index, "unknown field" in cause) == (1, 1, True)


def test_the_timeline_tells_of_each_copy(stores):
    front, gone = Front(stores), "gone@mail.example"
    front.suppress(gone)
    message_id = front.send(to=IDA, cc=[JON, gone], bcc=KIM)

    def timeline():
        with calling(stores.deployment) as context:
            return get_email(context, EmailId(id=message_id))

    assert timeline().outcomes == {IDA: "queued", JON: "queued", KIM: "queued", gone: "suppressed"}
    front.leave()
    assert [(entry.what, entry.recipients) for entry in timeline().entries] == [
        ("requested", [IDA, JON, gone, KIM]),
        ("suppressed", [gone]),
        ("accepted", [IDA, JON, KIM]),
    ]
    bounce = email_body("bounced", email_id=timeline().email_id, to=[JON])
    store.add(stores.db, [read_event(raw_event(bounce), Tenancy("tenant_id"))])
    assert timeline().outcomes == {
        IDA: "sent",
        JON: "email.bounced",
        KIM: "sent",
        gone: "suppressed",
    }
