from contextlib import closing

import pytest

from sendtrail.infra.database import connect
from sendtrail.sandbox.model import Domain
from tests.services.sender.stores import Stores
from tests.support.deployment import Deployment
from tests.support.resend import Resend
from tests.support.sender import Application


@pytest.fixture
def app(deployment, resend):
    """With the sender running, and nothing else."""
    deployment.start("sender")
    with closing(Application(deployment, resend)) as application:
        yield application


@pytest.fixture(scope="module")
def shared(servers, tmp_path_factory):
    """The same, for tests that disturb nothing."""
    with (
        closing(Resend()) as resend,
        closing(Deployment(servers, tmp_path_factory.mktemp("sender"))) as deployment,
    ):
        resend.account.domains.add(Domain("pending.example", "pending"))
        deployment.init().use(resend)
        deployment.start("sender")
        with closing(Application(deployment, resend)) as application:
            yield application


@pytest.fixture(scope="package")
def idle(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("idle"))) as deployment:
        yield deployment


@pytest.fixture
def stores(idle):
    """Empty, with no service running."""
    with connect(idle.settings) as db:
        yield Stores(idle, db)
