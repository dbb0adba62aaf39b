from contextlib import closing

import pytest

from tests.api.toys import Toys
from tests.support.api import Api
from tests.support.deployment import Deployment


@pytest.fixture(scope="package")
def toy_servers(servers, tmp_path_factory):
    toys = Toys()
    with (
        closing(Deployment.installed(servers, tmp_path_factory.mktemp("toys"))) as deployment,
        closing(Api(deployment, toys.endpoints)) as toys.api,
        closing(Api(deployment, toys.endpoints)) as toys.replica,
    ):
        toys.sql = deployment.sql
        toys.sql("CREATE TABLE toys (name text)")
        yield toys


@pytest.fixture
def toys(toy_servers):
    """Two replicas that serve the toys."""
    toy_servers.sql("DELETE FROM toys; DELETE FROM sendtrail.api_answers")
    toy_servers.held.clear()
    toy_servers.go_on.clear()
    yield toy_servers
    toy_servers.go_on.set()
