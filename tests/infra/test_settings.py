import os
from datetime import timedelta

import pytest

from sendtrail.errors import SendtrailError
from sendtrail.infra.database import connect
from sendtrail.infra.environment import load_settings
from sendtrail.infra.settings import Settings
from tests.support.webhooks import SECRET

CLEAN = f"RESEND_WEBHOOK_SECRET={SECRET}\nSENDTRAIL_GAP_SLO=90s\n"


@pytest.fixture
def env_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SENDTRAIL_ENV_FILE")
    return tmp_path / ".env"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        f"My settings\n\nexport RESEND_WEBHOOK_SECRET='{SECRET}'\nsendtrail_gap_slo = 90 s # quick",
        CLEAN + "SENDTRAIL_DATABASE_URL=\nOTHER_PROGRAM: yes\n",
    ],
)
def test_an_env_file_is_read_as_people_save_it(env_file, saved):
    env_file.write_bytes(saved.encode())
    settings = load_settings()
    assert (settings.signing_secrets(), settings.gap_slo) == ([SECRET], timedelta(seconds=90))
    assert settings.database_url is None


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"A=1\n\nRESEND_WEBHOOK_SECRET: {SECRET}".encode(), "line 3"),
        (f'RESEND_WEBHOOK_SECRET="{SECRET}'.encode(), "line 1"),
        (f'{CLEAN}SENDTRAIL_GAP_SLO="2m'.encode(), "line 3"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("SECRET=", "SECRETS=").encode(), "Did you mean RESEND_WEBHOOK_SECRET"),
    ],
)
def test_a_broken_env_file_never_passes_for_a_sandbox(env_file, saved, cause):
    env_file.write_bytes(saved)
    with pytest.raises(SendtrailError, match=cause) as refusal:
        load_settings()
    assert SECRET not in str(refusal.value)


def test_a_pipe_is_read_and_checked_as_a_file_is(monkeypatch):
    reading, writing = os.pipe()
    os.write(writing, f"{CLEAN}SENDTRAIL_FORMAT: json".encode())
    os.close(writing)
    monkeypatch.setenv("SENDTRAIL_ENV_FILE", f"/dev/fd/{reading}")
    with pytest.raises(SendtrailError, match="line 3"):
        load_settings()
    os.close(reading)


def test_the_environment_wins_over_the_file(env_file, monkeypatch):
    env_file.write_text(CLEAN)
    monkeypatch.setenv("SENDTRAIL_GAP_SLO", "1h30m")
    assert load_settings().gap_slo == timedelta(minutes=90)


@pytest.mark.parametrize("secret", ["", " , ", "whsec_", "changeme", "whsec_not base64 at all!"])
def test_a_secret_that_is_none_is_refused_by_name(secret):
    with pytest.raises(SendtrailError, match="RESEND_WEBHOOK_SECRET"):
        Settings.parse({"RESEND_WEBHOOK_SECRET": secret})


@pytest.mark.parametrize("duration", ["15", "0s", "-5m", "2M", "soon", "1y", "99999999w"])
def test_a_doubtful_duration_is_refused_by_name(duration):
    with pytest.raises(SendtrailError, match="SENDTRAIL_DEDUPE_TTL"):
        Settings.parse({"SENDTRAIL_DEDUPE_TTL": duration})


def test_kafka_settings_are_librdkafka_properties():
    settings = Settings.parse({"SENDTRAIL_KAFKA_SASL_PASSWORD": "hunter2"})
    assert settings.kafka == {"sasl.password": "hunter2"}
    assert "hunter2" not in repr(settings)


def test_a_malformed_database_url_is_not_quoted():
    with pytest.raises(SendtrailError, match="SENDTRAIL_DATABASE_URL") as refusal:
        connect(Settings.parse({"SENDTRAIL_DATABASE_URL": "postgres:/me:hunter2@host"}))
    assert "hunter2" not in str(refusal.value)
