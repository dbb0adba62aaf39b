"""Domains, suppressions, routes and formats, all changed while the services run."""

import json
import subprocess

import pytest

from sendtrail.domain.tenants.acls import Acl
from tests.support.waiting import wait_for
from tests.support.webhooks import SAMPLES, email_event, webhook


def archived_tenants(deployment):
    return dict(deployment.sql("SELECT event_id, tenant FROM sendtrail.events"))


def ids(hooks):
    return [hook.event_id for hook in hooks]


def test_untagged_events_go_to_the_domains_owner_from_when_it_owns_it(deployment):
    deployment.start("archiver", "router")
    names = ["domain.created", "email.received", "email.sent--minimal"]
    deployment.ingest(early := [webhook(SAMPLES[name]) for name in names])
    shop = deployment.add_tenant(
        "shop", "--domain", "Example.com", "--domain", "inbound.example.com"
    )
    deployment.ingest(owned := [webhook(SAMPLES[name]) for name in names])
    assert deployment.run("tenants", "disown", "shop", "example.com").returncode == 0
    deployment.ingest(late := [webhook(SAMPLES["email.sent--minimal"])])

    assert deployment.routed_ids() == {
        shop["topic"]: ids(owned),
        deployment.topics.unrouted: ids(early + late),
    }
    expected = dict.fromkeys(ids(early + late)) | dict.fromkeys(ids(owned), "shop")
    assert archived_tenants(deployment) == expected
    assert deployment.report("tenants", "list")[0]["domains"] == ["inbound.example.com"]


def test_a_suppression_goes_to_the_tenant_of_the_email_that_caused_it(deployment):
    def suppression(source_id):
        return webhook({"type": "suppression.added", "data": {"id": "s", "source_id": source_id}})

    deployment.start("router")  # It needs no archiver for a bounce that it has seen itself.
    deployment.produce(
        [email_event("bounced", email_id="e-1"), quick := suppression("e-1")], partition=0
    )
    deployment.settle("router")
    deployment.start("archiver")
    deployment.ingest(
        [
            email_event(email_id=e, tenant=t)
            for e, t in [("e-2", "acme"), ("e-3", "acme"), ("e-3", "globex")]
        ]
    )
    deployment.ingest(
        [slow := suppression("e-2"), *(lost := list(map(suppression, ["e-3", "e-4", None])))]
    )

    on_topic = deployment.events_on(deployment.topics.of_tenant("acme"))
    suppressions = [(e.event_id, e.tenant) for e in on_topic if e.type == "suppression.added"]
    assert suppressions == [(quick.event_id, "acme"), (slow.event_id, "acme")]
    assert deployment.routed_ids()[deployment.topics.unrouted] == ids(lost)
    wait_for(lambda: [archived_tenants(deployment)[i] for i in ids([quick, slow])] == ["acme"] * 2)


def test_a_route_copies_what_matches_once(deployment):
    deployment.start("archiver", "router")
    spring = {"tenant_id": "acme", "campaign": "spring"}
    deployment.ingest([past := email_event("clicked", tags=spring)])
    filters = ["--tag", "campaign=spring", "--tag", "campaign=fall", "--type", "email.cl*"]
    [route] = deployment.report("routes", "add", "clicks", *filters, "--format", "json")
    handed_over = {"kafka", "acls_to_make", "notes"}
    assert deployment.report("routes", "list") == [
        {n: route[n] for n in route.keys() - handed_over}
    ]
    matching = [
        email_event("clicked", tags=spring),
        email_event("clicked", tags={"campaign": "fall"}),
    ]
    others = [email_event("sent", tags=spring), email_event("clicked")]
    deployment.ingest((matching + others) * 2)
    copied = [
        json.loads(record.value())["event_id"] for record in deployment.records(route["topic"])
    ]
    assert copied == ids(matching)

    deployment.replay("--route", "clicks", "--event-id", past.event_id)
    assert deployment.run("routes", "remove", "clicks").returncode == 0
    deployment.ingest([unwatched := email_event("clicked", tags=spring)])
    routed = deployment.routed_ids()
    assert routed[route["topic"]] == ids([*matching, past])
    assert routed[deployment.topics.of_tenant("acme")] == ids(
        [past, matching[0], *others, unwatched]
    )
    assert (
        b"never holds two" in deployment.run("routes", "add", "clicks", "--format", "avro").stderr
    )


@pytest.mark.accounts
def test_a_refusing_route_holds_up_no_tenant(deployment):
    [route] = deployment.report("routes", "add", "everything")
    account = deployment.make_account()
    deployment.grant(
        Acl(f"User:{deployment.name}", "WRITE", "TOPIC", route["topic"], permission="DENY")
    )
    deployment.start("router", **account)
    deployment.produce(hooks := [email_event()])
    deployment.settle("router")
    deployment.assert_routed_once(hooks)
    assert deployment.metric("router", "router_missed_copies_total") == 1


def formats_on(deployment, topic):
    records = deployment.records(topic)
    return ["json" if record.value().startswith(b"{") else "avro" for record in records]


@pytest.mark.slow
def test_a_topic_with_records_changes_format_only_by_the_rebuild_that_is_printed(deployment):
    deployment.start("archiver", "router")
    topic = deployment.add_tenant("acme", "--format", "json")["topic"]
    assert deployment.add_tenant("acme", "--format", "avro")["kafka"] is None  # Still empty.
    deployment.ingest(hooks := [email_event() for _ in range(3)])
    refusal = deployment.run("tenants", "add", "acme", "--format", "json")
    assert (refusal.returncode, formats_on(deployment, topic)) == (1, ["avro"] * 3)

    rebuild = refusal.stderr.decode().splitlines()[-1]
    subprocess.run(rebuild, shell=True, env=deployment.variables, check=True)
    deployment.settle("router-replay")
    deployment.ingest([live := email_event()])
    assert formats_on(deployment, topic) == ["json"] * 4
    assert sorted(deployment.routed_ids()[topic]) == sorted(ids([*hooks, live]))


@pytest.mark.slow
def test_an_installations_format_applies_only_to_topics_made_under_it(blank):
    blank.variables["SENDTRAIL_FORMAT"] = "JSON"
    blank.report("init")
    for setting, tenants in [("json", ["old", None]), ("avro", ["old", "new", None])]:
        blank.start("router", SENDTRAIL_FORMAT=setting)
        blank.produce([email_event(tenant=tenant) for tenant in tenants])
        blank.settle("router")
        blank.stop("router")
    topics = [blank.topics.of_tenant("old"), blank.topics.unrouted, blank.topics.of_tenant("new")]
    assert [formats_on(blank, topic) for topic in topics] == [["json"] * 2, ["json"] * 2, ["avro"]]


def test_bad_input_is_refused_with_its_cause(deployment):
    for arguments, cause in [
        (["tenants", "add", "acme", "--domain", "hi@acme.example"], b"is not a domain"),
        (["tenants", "rotate", "nobody"], b"no tenant"),
        (["routes", "add", "My Route"], b"route's name"),
        (["routes", "add", "r", "--tag", "campaign"], b"is not one tag"),
        (["routes", "add", "r", "--type", "bounced"], b"is not a type"),
        (["replay", "--route", ""], b"no route"),
        (["replay", "--tenant", "nobody"], b"no tenant"),
        (["replay", "--type", "email.*"], b"whole types"),
        (["replay", "--resume", "rpl_1", "--unrouted"], b"takes no others"),
    ]:
        assert cause in deployment.run(*arguments).stderr
    assert deployment.report("tenants", "list") == []
