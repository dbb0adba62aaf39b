from contextlib import closing

import pytest

from tests.support.up import Up


@pytest.fixture
def up(tmp_path):
    """`sendtrail up`, not yet started, in a private folder with an awkward name."""
    folder = tmp_path / "it's my földer"
    folder.mkdir(mode=0o700)
    with closing(Up(folder)) as command:
        yield command
