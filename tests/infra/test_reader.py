from contextlib import closing

from sendtrail.infra.consuming import reader as readers
from sendtrail_archiver.service import Archiver
from tests.support.waiting import wait_for
from tests.support.webhooks import email_event


def test_a_client_that_never_gets_back_into_its_group_is_replaced(deployment, monkeypatch):
    settings = deployment.settings
    with closing(
        readers.GroupReader(settings, Archiver(settings), deployment.topics.raw, 0.25)
    ) as reader:

        def owned():
            reader.gather(0.05, 1)
            return reader.owned

        reader.join()
        assert wait_for(owned) == [0, 1, 2]
        with monkeypatch.context() as patch:
            patch.setattr(readers, "_REJOIN_SECONDS", 0)
            reader._revoked(reader._consumer, [])  # No assignment will follow this one.
        assert wait_for(owned) == [0, 1, 2]

        deployment.produce([hook := email_event()], partition=0)
        reader.read_from({0: 0})
        assert wait_for(lambda: reader.gather(0.05, 1)[0])[0].event_id == hook.event_id
