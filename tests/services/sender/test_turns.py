"""Who gets the room in batches."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sendtrail.domain.sending import holds
from sendtrail_sender.settling import settle
from sendtrail_sender.transport import Failure


def soon(minutes):
    return datetime.now(UTC) + timedelta(minutes=minutes)


@pytest.mark.parametrize("small", [{"tenant": "small"}, {"domain": "small.example"}])
def test_a_small_tenants_mail_amid_anothers_is_in_the_first_batch(stores, small):
    stores.add_tenant("small", "small.example")
    stores.queue(3000, tenant="large")
    [reset] = stores.queue(**small)
    stores.queue(3000, tenant="large")
    first = stores.next_ids()
    assert (reset in first, len(first)) == (True, 100)


@pytest.mark.parametrize("lifetimes", [False, True])
def test_a_tenant_gains_nothing_by_many_journeys_or_domains(stores, lifetimes):
    stores.add_tenant("many", *(f"d{number}.example" for number in range(8)))
    for number in range(8):
        whose = {"tenant": "many"} if number % 2 else {"domain": f"d{number}.example"}
        expires_at = soon(3 * 2**number) if lifetimes else None
        stores.queue(150, journey_id=f"j{number}", expires_at=expires_at, **whose)
    of_one = set(stores.queue(600, tenant="one"))
    left = [message_id for _ in range(8) for message_id in stores.next_ids()]
    assert (len(left), len(of_one.intersection(left))) == (800, 400)


def test_a_thousand_tenants_all_have_a_turn_in_each_round_and_a_newcomer_at_once(stores):
    stores.db.execute("""
        INSERT INTO sendtrail.outgoing (created_at, due_at, step, id, mode, tenant, idempotency_key,
                                        journey_id, recipient, domain, state, email)
        SELECT now(), now(), 1, n || '_1', 'live', n % 1000, n, 'j', 'a@b.c', 'b.c', 'queued', ''
        FROM generate_series(1, 4000) AS n
    """)
    left = [message_id for _ in range(10) for message_id in stores.next_ids()]
    assert Counter(int(id_[:-2]) % 1000 for id_ in left) == Counter(range(1000))
    assert stores.queue(tenant="new")[0] in stores.next_ids()


@pytest.mark.parametrize("tenant_of", [lambda _: "steady", lambda number: f"new{number}"])
def test_a_trickle_that_needs_batches_of_its_own_starves_no_backlog(stores, tenant_of):
    backlog, trickle, left = set(stores.queue(700, tenant="large")), [], set()
    for number in range(8):
        trickle += stores.queue(tenant=tenant_of(number), expires_at=soon(12))
        left.update(stores.next_ids())
    assert len(backlog & left) >= 400
    assert left.issuperset(trickle[:-1])


def test_a_step_waits_for_the_answer_to_any_before_it(stores):
    ids = stores.queue(steps=3)
    first = stores.freeze()
    stores.deployment.report("messages", "cancel", ids[1])
    assert (first.message_ids, stores.freeze()) == (ids[:1], None)
    holds.release_steps(stores.db)
    assert stores.states(ids[2:]) == [("held", "earlier_step")]

    settle(stores.db, first, Failure("rate_limited", "Slow down.", definite=True))
    for expected in (ids[:1], ids[2:]):
        holds.release_steps(stores.db)
        assert stores.next_ids() == expected


def test_later_steps_at_both_ends_of_a_queue_do_not_block_it(stores):
    ids = stores.queue(200, steps=3, due_at=soon(-1))
    left = [message_id for _ in range(12) for message_id in stores.next_ids()]
    assert sorted(left, key=lambda id_: ids.index(id_) // 3) == ids
