import fcntl
import gc
import os
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from sendtrail.infra.service import webhook_url
from sendtrail.local.supervisor import stop_leftovers
from tests.support.api import Api
from tests.support.containers import container_servers
from tests.support.deployment import Deployment, ignore_own_settings
from tests.support.resend import Resend
from tests.support.servers import FOLDER, ensure_servers
from tests.support.webhooks import SECRET

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--containers",
        action="store_true",
        help="take the shared Kafka and Postgres from testcontainers, which needs a Docker engine",
    )


def pytest_configure(config):
    ignore_own_settings()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Hundreds of services start in one run.
    # Workers inherit the folder. Servers in one that the developer named are left running.
    if FOLDER not in os.environ:
        os.environ[FOLDER] = folder = tempfile.mkdtemp()
        config.add_cleanup(lambda: shutil.rmtree(folder))
        config.add_cleanup(lambda: stop_leftovers(Path(folder)))


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Nearly all that imports make stays, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """One worker compiles a module, and the others find its bytecode."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with collector.path.open() as module:
        fcntl.flock(module, fcntl.LOCK_EX)
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a module's fixture go to one worker, which then makes it only once."""
    for item in items:
        definitions = (found[-1] for found in item._fixtureinfo.name2fixturedefs.values())
        shares = any(definition.scope == "module" for definition in definitions)
        if shares and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.module.__name__))


def pytest_runtest_setup(item):
    if item.config.getoption("--containers") and item.get_closest_marker("accounts"):
        pytest.skip("the container's broker has no accounts")


@pytest.fixture(scope="session")
def servers(request):
    """The settings that reach the one broker and database that all tests share."""
    if request.config.getoption("--containers"):
        with container_servers() as variables:
            yield variables
        return
    yield ensure_servers(Path(os.environ[FOLDER]))


@pytest.fixture
def blank(servers, tmp_path):
    """A database and a topic prefix of its own, on which `init` has not run."""
    with closing(Deployment(servers, tmp_path)) as deployment:
        yield deployment


@pytest.fixture
def deployment(servers, tmp_path):
    """An initialised installation with no service running."""
    with closing(Deployment.installed(servers, tmp_path)) as deployment:
        yield deployment


@pytest.fixture
def bare_resend():
    """The stand-in for Resend, with no webhook."""
    with closing(Resend()) as stand_in:
        yield stand_in


@pytest.fixture
def resend(deployment, bare_resend):
    """The stand-in, with a webhook for the deployment's gateway."""
    deployment.use(bare_resend)
    bare_resend.ours = bare_resend.add_webhook(webhook_url(deployment.settings), secret=SECRET)
    return bare_resend


@pytest.fixture
def api(deployment):
    with closing(Api(deployment)) as served:
        yield served
