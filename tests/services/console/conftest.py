from contextlib import closing

import pytest

from tests.support.console import Scene
from tests.support.deployment import Deployment
from tests.support.resend import Resend


@pytest.fixture(scope="module")
def scene(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    with closing(Resend()) as resend, closing(Deployment(servers, folder).init()) as deployment:
        scene = Scene(deployment, resend)
        yield scene
        scene.app.close()
