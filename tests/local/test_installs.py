"""Sendtrail installed outside the checkout."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from sendtrail.local.jars import ensure_jars
from tests.deploy import image
from tests.support.installs import ROOT, install
from tests.support.up import Up
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def unpack_sdist(home):
    """The image is built from the source distribution, which must therefore be whole too."""
    subprocess.run([sys.executable, "-m", "build", "--sdist", "-o", home, ROOT], check=True)
    [sdist] = home.glob("*.tar.gz")
    subprocess.run(["tar", "xzf", sdist], cwd=home, check=True)
    return home / sdist.name.removesuffix(".tar.gz")


def check_sandbox(up):
    up.start(wait=False, SENDTRAIL_GAP_SLO="1s").wait_to_say("A gap is open")
    assert up.status()["ready"]
    assert all(
        up.report(*asked) for asked in (["events", "list"], ["tail", "--stored"], ["gaps", "list"])
    )
    assert str(ROOT) not in up.output()
    up.stop()


def test_from_a_git_url_with_no_jars_cached(home):
    source = home / "source"
    listed = ["git", "ls-files", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listed, cwd=ROOT, text=True).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    commit = "git -c user.name=Test -c user.email=test@example.com commit -qm Snapshot"
    subprocess.run(f"git init -q && git add -A && {commit}", shell=True, cwd=source, check=True)
    command = install(home, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    with closing(Up(home, command, env=os.environ | {"XDG_CACHE_HOME": str(home / "cache")})) as up:
        check_sandbox(up)
        assert "Downloading Apache Kafka" in up.output()


def test_by_the_images_build_steps_as_an_ordinary_user(home):
    if os.geteuid():
        python, user = sys.executable, {}
    else:
        nobody = pwd.getpwnam("nobody")
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        python = python_for(user)
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
    path = image.build(unpack_sdist(home), home, python)
    jars = ensure_jars()
    shutil.copytree(jars, home / ".cache/sendtrail" / jars.name)
    environment = {"HOME": str(home), "PATH": path}
    with closing(Up(home, image.ENTRYPOINT, env=environment, **user)) as up:
        check_sandbox(up)
        up.start()
        assert wait_for(lambda: {p.uids().real for p in up.descendants()}) == {home.stat().st_uid}


def python_for(user):
    """Find a Python that the user can run: ours may be somewhere under /root."""
    check = "import sys; sys.exit(sys.version_info < (3, 15))"
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        try:
            subprocess.run([python, "-c", check], cwd="/", check=True, **user)
        except OSError, subprocess.CalledProcessError:
            continue
        return python
    pytest.skip("no Python 3.15 or later that an ordinary user can run")
