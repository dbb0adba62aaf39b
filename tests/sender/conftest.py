from contextlib import closing

import pytest

from sendtrail_sandbox.model import Domain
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
