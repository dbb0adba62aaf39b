from contextlib import closing

import pytest

from tests.feed.topics import TenantTopic, transactional_producer
from tests.support.api import Api
from tests.support.deployment import Deployment


@pytest.fixture(scope="module")
def deployment(servers, tmp_path_factory):
    with closing(Deployment.installed(servers, tmp_path_factory.mktemp("feed"))) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def api(deployment):
    with closing(Api(deployment)) as served:
        yield served


@pytest.fixture(scope="module")
def producer(deployment):
    return transactional_producer(deployment)


@pytest.fixture
def topic(deployment, producer):
    return TenantTopic(deployment, producer).make()
