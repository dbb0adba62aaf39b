"""Importing a list of suppressions while the sender works."""

from contextlib import closing, contextmanager
from datetime import UTC, datetime

import pytest

from sendtrail.domain.sending import messages
from sendtrail.domain.suppressions import store as suppressions
from sendtrail.domain.suppressions.address_set import AddressSet
from sendtrail.domain.suppressions.suppressing import change_suppressions
from sendtrail.infra.database import connect


def listed(deployment):
    return [entry["address"] for entry in deployment.report("suppressions", "list")]


def test_invalid_rows_stop_an_import_unless_they_are_skipped(deployment, resend, tmp_path):
    path = tmp_path / "invalid.csv"
    path.write_text("Our list\nemail\none@x.example\ntwo@example\njosé@x.example\n", "utf-8")
    refused = deployment.run("suppressions", "import", path)
    assert (refused.returncode, listed(deployment)) == (1, [])
    assert b"--skip-invalid" in refused.stderr

    done = deployment.run("suppressions", "import", path, "--skip-invalid")
    assert (done.returncode, listed(deployment)) == (0, ["josé@x.example", "one@x.example"])
    assert b"Skipped line 4: 'two@example'" in done.stderr
    assert b"title or heading: line 1: 'Our list'" in done.stderr
    assert list(resend.account.suppressed) == ["one@x.example"]
    [again] = deployment.report("suppressions", "import", path, "--skip-invalid")
    assert (again["addresses"], again["changed"], again["skipped"]) == (2, 0, 1)


def test_a_bounce_is_taken_amid_an_import_which_can_be_run_again(deployment, resend, monkeypatch):
    monkeypatch.setattr(suppressions, "AT_ONCE", 10)
    given = [f"{n:02}@x.example" for n in range(25)]

    def bounce_and_interrupt(_count):
        with connect(deployment.settings) as other, other.transaction():
            other.execute("SET LOCAL lock_timeout = '5s'")
            with messages.changing(other):
                suppressions.record(
                    other, [suppressions.Update(given[0], datetime.now(UTC), "bounce")]
                )
        raise KeyboardInterrupt

    @contextmanager
    def progress(*_):
        yield bounce_and_interrupt

    with connect(deployment.settings) as db, closing(AddressSet(given * 2)) as addresses:
        with pytest.raises(KeyboardInterrupt):
            change_suppressions(
                db, deployment.settings, addresses, suppress=True, progress=progress
            )
        assert listed(deployment) == given[:10]
        done = change_suppressions(db, deployment.settings, addresses, suppress=True)
        assert (done.addresses, done.changed, done.written_to_resend) == (25, 15, 25)
        assert suppressions.reasons_for(db, given[:2]) == {given[0]: "bounce", given[1]: "manual"}
