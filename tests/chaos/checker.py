"""Comparing the ledger with what the installation and the stand-in hold."""

import hashlib
import json
import re
from collections import Counter
from datetime import UTC, datetime

from sendtrail.domain.events.formats import decode_record
from sendtrail.domain.events.tags import MESSAGE_TAG
from sendtrail.domain.sending.sends import find_sends
from sendtrail.infra.database import connect
from sendtrail.infra.kafka.scanning import scan
from tests.chaos.rig import SLO, patiently
from tests.support.webhooks import Webhook

_ALARM = re.compile(r'Traceback|"(log_truncated|records_lost|topic_replaced|topic_refused)"')
_UNSETTLED = "SELECT count(*) FROM sendtrail.outgoing WHERE state IN ('queued', 'held', 'sending')"
_UNKNOWN = "SELECT id FROM sendtrail.messages WHERE state = 'unknown' AND reason = 'restored'"


def await_rest(rig):
    """Let all that is under way arrive, and finish a restore as its manual says."""
    _await_mail_and_its_events(rig)
    if unknown := [message_id for (message_id,) in rig.deployment.sql(_UNKNOWN)]:
        rig.deployment.report("messages", "resolve", "--as", "resend", *unknown)
        _await_mail_and_its_events(rig)
    rig.await_flow("archiver", "router", "router-replay")
    rig.await_flow("gap-monitor", after=datetime.now(UTC) + SLO)


def _await_mail_and_its_events(rig):
    def count_lacking():
        ids = [hook.event_id for hook in _emitted(rig)]
        query = "SELECT count(*) FROM sendtrail.events WHERE event_id = ANY(%s)"
        return len(ids) - rig.deployment.sql(query, ids)[0][0]

    patiently(lambda: rig.deployment.sql(_UNSETTLED) == [(0,)])
    patiently(lambda: not count_lacking())
    rig.await_flow("sender")


def _emitted(rig):
    """Return the events of our own sends. Some were dropped, for the reconciler to bring back."""
    return rig.resend.do(lambda: [event.delivery for event in rig.resend.ours.events])


def _own(rig):
    """The sender tells of each message that a restore left unknown. These are routed once too."""
    query = """
        SELECT event_id, body FROM sendtrail.archive
        WHERE source = 'sender' AND type = 'sendtrail.message.unknown'
    """
    return [Webhook(*row) for row in rig.deployment.sql(query)]


def violations(rig, ledger):
    """Return examples of each kind of breach that there is, by its description."""
    hooks = [*ledger.events, *_emitted(rig), *_own(rig)]
    found = {
        "wrong answer": ledger.wrong_answers,
        "alarm in a log": _alarms(rig),
        **_in_archive(rig.deployment, hooks),
        **_on_topics(rig.deployment, hooks),
        **_in_gaps(rig.deployment, ledger),
        **_in_mail(rig, ledger),
    }
    return {breach: sorted(examples) for breach, examples in found.items() if examples}


def _alarms(rig):
    return [
        f"{log.stem}: {line[-300:]}"
        for log in rig.folder.glob("logs/*.log")
        for line in log.read_text().splitlines()
        if _ALARM.search(line)
    ]


def _in_archive(deployment, hooks):
    rows = deployment.sql("SELECT event_id, sha256(body), source, tenant FROM sendtrail.events")
    archived = {event_id: tenant for event_id, *_, tenant in rows}
    digests = {hook.event_id: hashlib.sha256(hook.body).digest() for hook in hooks}
    [[counted]] = deployment.sql(
        "SELECT sum(events) FROM sendtrail.event_counts WHERE grain = 'day' AND of_all"
    )
    return {
        "archived but never signed": archived.keys() - digests.keys(),
        "acknowledged but not archived": digests.keys() - archived.keys(),
        "archived for another tenant": [
            hook.event_id
            for hook in hooks
            if archived.get(hook.event_id) not in (None, _tenant(hook))
        ],
        "archived with other bytes": [
            event_id
            for event_id, digest, source, _ in rows
            if source == "webhook" and digest != digests.get(event_id, digest)
        ],
        "counted twice or never": [f"{counted} of {len(rows)}"] * (counted != len(rows)),
    }


def _tenant(hook):
    return json.loads(hook.body)["data"]["tags"]["tenant_id"]


def _on_topics(deployment, hooks):
    topics, cluster = deployment.topics, deployment.cluster
    expected = {(topics.of_tenant(_tenant(hook)), hook.event_id) for hook in hooks}
    outputs = [t for t in cluster.partition_counts() if t.startswith(topics.output_prefixes)]
    firsts = cluster.beginnings([*outputs, topics.unrouted, topics.dead])
    routed = Counter(
        (
            record.topic(),
            record.key() if record.topic() == topics.dead else decode_record(record).event_id,
        )
        for record in scan(deployment.settings, firsts)
    )
    return {
        "not on its tenant's topic": expected - routed.keys(),
        "routed twice": [place for place, count in routed.items() if count > 1],
        "on a wrong topic": routed.keys() - expected,
    }


def _in_gaps(deployment, ledger):
    reported = set(deployment.sql("SELECT email_id, kind FROM sendtrail.gaps"))
    return {"gap not reported": ledger.gaps - reported, "false gap": reported - ledger.gaps}


def _in_mail(rig, ledger):
    emails = Counter(email["to"][0].partition("@")[0] for email in rig.app.mail())
    query = "SELECT idempotency_key, state, reason FROM sendtrail.messages WHERE state <> 'sent'"
    return {
        "sent twice": [key for key, count in emails.items() if count > 1],
        "accepted but not sent": ledger.accepted.keys() - ledger.written_off - emails.keys(),
        "sent but never accepted": emails.keys() - ledger.accepted.keys() - ledger.written_off,
        "sent under a key that is forgotten": _forgotten_keys(rig.app.mail(), rig.deployment),
        "message not known to be sent": rig.deployment.sql(query),
    }


def _forgotten_keys(emails, deployment):
    """A restore may lose mail that had not left, but never the key of mail that had."""
    sent = {}
    for email in emails:
        tags = {tag["name"]: tag["value"] for tag in email["tags"]}
        sent[email["to"][0].partition("@")[0], "live", tags["tenant_id"]] = [tags[MESSAGE_TAG]]
    with connect(deployment.settings) as db:
        stored = {key: send.message_ids for key, send in find_sends(db, sent).items()}
    return [identity[0] for identity, ids in sent.items() if stored.get(identity) != ids]
