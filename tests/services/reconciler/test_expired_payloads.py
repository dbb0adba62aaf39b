from dataclasses import replace

import pytest

from sendtrail.domain.recovery import missing
from sendtrail.domain.recovery.payloads import NoPayloadError, fetch_payload
from sendtrail.domain.recovery.recovery import Recoverer
from tests.support.resend import FETCH
from tests.support.waiting import wait_for


def test_a_payload_that_is_no_event_is_never_archived_and_its_loss_is_told(
    deployment, resend, driven
):
    resend.switch(drop_replays=1)
    [lost] = resend.play("failed", drop=1)
    driven.find()
    lost.delivery = replace(lost.delivery, body=b'{"expired": true}')
    recoverer = Recoverer(driven.db, driven.reconciler.resend, deployment.settings)

    def try_again():
        deployment.sql("UPDATE sendtrail.missing SET due_at = created_at")
        recoverer.step()
        return not missing.count(driven.db)

    wait_for(try_again)
    deployment.settle("archiver")
    assert resend.requests[FETCH] > 0
    assert lost.id not in deployment.archived()
    assert [span.cause for span in driven.state().unprovable] == ["expired"]
    told = deployment.run("status").stdout + deployment.run("status", "--json").stdout
    assert b"Resend no longer has the events" in told
    assert b"No event is known to be missing" not in told

    for body in (b"{}", b'{"type": null, "data": {}}', b'{"error": "gone"}'):
        lost.delivery = replace(lost.delivery, body=body)
        with pytest.raises(NoPayloadError):
            fetch_payload(driven.reconciler.resend, resend.ours.id, lost.id)
