import errno
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress

import httpx
import psutil
import pytest

from sendtrail.domain.journeys.journey import parse_journey
from sendtrail.domain.journeys.store import apply_journey
from sendtrail.infra.database import connect
from sendtrail.local.process import Program
from sendtrail.local.supervisor import Supervisor, read_roster
from tests.support.sender import STEP, VARIABLES, unique
from tests.support.up import Up
from tests.support.waiting import wait_for
from tests.support.webhooks import SECRET, email_event, post_once

SLEEPER = Program("sleeper", [sys.executable, "-c", "import time; time.sleep(60)"], {})


def no_room(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def supervisor(tmp_path):
    with closing(Supervisor(tmp_path)) as supervisor:
        supervisor.start(SLEEPER)
        yield supervisor


def test_a_program_is_restarted_though_the_roster_cannot_be_written(
    supervisor, tmp_path, monkeypatch
):
    def children():
        supervisor.tend()
        return {child.pid for child in psutil.Process().children()}

    [first], before = read_roster(tmp_path).processes, children()
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", no_room)
        os.kill(first.pid, signal.SIGKILL)
        [second] = wait_for(lambda: children() - before)
        assert read_roster(tmp_path).processes == [first]
    supervisor.tend()
    assert [process.pid for process in read_roster(tmp_path).processes] == [second]


def test_a_long_log_is_cut_though_its_copy_has_no_room(supervisor, monkeypatch):
    log, copy = supervisor.logs / "sleeper.log", supervisor.logs / "sleeper.log.1"
    os.truncate(log, 21 * 2**20)
    with monkeypatch.context() as disk:
        disk.setattr(type(copy), "write_bytes", no_room)
        supervisor.tend()
    assert log.stat().st_size == 0

    os.truncate(log, 21 * 2**20)
    supervisor.tend()
    assert (log.stat().st_size, copy.stat().st_size) == (0, 21 * 2**20)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=400m", "tmpfs", disk]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a tmpfs")
    yield disk
    for log in disk.glob(".sendtrail/live/logs/*.log"):
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-1500:]}")  # shown on failure
    subprocess.run(["umount", "--lazy", disk], check=True)


def fill(file):
    with suppress(OSError), file.open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(2**20))


@pytest.mark.slow
def test_up_outlives_a_full_disk_and_loses_nothing_that_it_acknowledged(small_disk):
    with closing(Up(small_disk)) as up, httpx.Client(timeout=30) as http:
        up.start(RESEND_WEBHOOK_SECRET=SECRET)
        port, observer, pids = up.port(), up.observer(), up.pids()
        [key] = up.report("keys", "create", "--mode", "test")
        with connect(observer.settings) as db:
            journey = {"id": "j", "trigger_key": "j", "status": "active", "steps": [STEP]}
            apply_journey(db, observer.settings, parse_journey(journey | {"from": "a@b.example"}))
        hooks, message_ids, filler = [], [], small_disk / "filler"

        def post_webhook():
            try:
                status = post_once(port, hook := email_event())
            except OSError:
                pytest.fail(f"The gateway is gone:\n{up.output()}")
            assert status in (200, 503)
            hooks.extend([hook] * (status == 200))
            return status

        def send():
            body = {"trigger_key": "j", "to": "ida@mail.example", "variables": VARIABLES}
            answer = http.post(
                f"http://127.0.0.1:{port + 1}/api/transactional/send",
                json=body | {"idempotency_key": unique()},
                headers={"authorization": f"Bearer {key['key']}"},
            )
            assert answer.status_code in (202, 503)
            message_ids.extend(answer.json().get("message_ids", []))
            return answer.status_code

        assert (post_webhook(), send()) == (200, 202)
        wait_for(lambda: fill(filler) or post_webhook() == 503)
        wait_for(lambda: fill(filler) or send() == 503)
        # Whatever the servers make of it by themselves, they must also come back from a crash.
        for name in ("postgres", "archiver"):
            with suppress(ProcessLookupError):
                os.kill(pids[name], signal.SIGQUIT)
        seen = {process.pid for process in up.descendants()} | {*pids.values()}
        wait_for(lambda: fill(filler) or {process.pid for process in up.descendants()} - seen)
        assert (post_webhook(), send()) == (503, 503)

        filler.unlink()
        wait_for(lambda: post_webhook() == 200, 120)
        wait_for(lambda: send() == 202, 120)
        observer.settle()
        assert {hook.event_id for hook in hooks} <= observer.archived().keys()
        routed = [id_ for ids in observer.routed_ids().values() for id_ in ids]
        assert sorted(routed) == sorted(observer.archived())
        stored = observer.sql("SELECT id FROM sendtrail.messages")
        assert {*message_ids} <= {id_ for (id_,) in stored}
        wait_for(lambda: all(process["ready"] for process in up.status()["processes"]))
        up.stop()
