"""docs/moving-in.md, step by step, with its own commands."""

import json
import re
import runpy
import shlex
from collections import Counter
from pathlib import Path

import pytest

from sendtrail.sandbox.model import now
from tests.support.receiver import receiving
from tests.support.resend import deliveries
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[3]
belongs_to_sendtrail = runpy.run_path(ROOT / "examples/moving_in.py")["belongs_to_sendtrail"]


def identity(payload):
    return payload["data"]["email_id"], payload["type"]


def old_handler(switches, handled):
    def on_post(body, _headers):
        if not belongs_to_sendtrail(payload := json.loads(body), switches):
            handled.append(identity(payload))

    return receiving(on_post)


@pytest.mark.slow
@pytest.mark.parametrize("webhooks_share_ids", [True, False])
def test_no_event_is_lost_and_none_is_handled_twice(blank, bare_resend, webhooks_share_ids):
    resend, switches, handled_by_old = bare_resend, [], []
    resend.switch(webhooks_share_ids=webhooks_share_ids, speed=10)
    del blank.variables["RESEND_WEBHOOK_SECRET"]
    blank.use(resend)
    guide = (ROOT / "docs/moving-in.md").read_text()
    commands = iter(re.findall(r"^sendtrail ([^#>\n]+)", guide, re.MULTILINE))

    with old_handler(switches, handled_by_old) as old_url:
        old = resend.add_webhook(old_url)

        def follow(step, *more):
            line = next(commands).replace("https://YOUR-HOST", f"http://127.0.0.1:{blank.port}")
            assert line.startswith(step)
            result = blank.run(*shlex.split(line.replace("OLD-ID", old.id)), *more)
            assert result.returncode == 0, result.stderr
            return result.stdout.decode()

        # Side by side. Some events come just before our webhook, some before we are installed.
        history = resend.emails(10)
        blank.configure(**dict([follow("webhook sync").strip().split("=", 1)]))
        resend.emails(3)
        follow("init")
        blank.start("gateway", "archiver", "router", "gap-monitor", "reconciler")
        resend.emails(5)
        blank.settle()
        follow("doctor")
        assert old.id in follow("webhook list")
        old.created_at = history[0].created_at
        follow("reconcile --since")
        follow("reconcile --since", "--yes")

        # The cut-over and the way back, with late events across both, and some lost on our side.
        [ours] = [endpoint for endpoint in resend.account.endpoints if endpoint is not old]
        for _ in ("cut-over", "way back"):
            for _ in range(5):
                resend.play("sent", "delivered", reorder=1)
            blank.stop("gateway")
            wait_for(lambda: now() > list(old.events)[-1].created_at)
            switches.append(now().replace(microsecond=now().microsecond // 1000 * 1000))
            resend.emails(5)
            blank.start("gateway")
            resend.emails(5)
        finished_at = now()
        resend.await_first_tries()
        wait_for(lambda: (blank.completeness().complete_until or finished_at) > finished_at)
        blank.settle()
        follow("status")
        assert next(commands, None) is None

    happened = Counter(identity(json.loads(hook.body)) for hook in deliveries(old.events))
    assert len(happened) == 96 > len(ours.events)
    assert Counter(identity(json.loads(body)) for body in blank.archived().values()) == happened
    on_topic = [event.payload for event in blank.events_on(blank.topics.of_tenant("acme"))]
    handled_by_us = [identity(p) for p in on_topic if belongs_to_sendtrail(p, switches)]
    assert len(handled_by_us) == 30
    assert Counter(handled_by_old + handled_by_us) == happened
    assert all(len(event.attempts) == 1 for event in old.events)
