import pytest

from sendtrail.domain.health.push import check_push
from sendtrail.domain.push.leases import PushStatus


@pytest.mark.parametrize(
    ("pushers", "lag", "endpoints", "failing", "result"),
    [
        (0, 0, 0, 0, "ok"),
        (0, 0, 1, 0, "failed"),
        (1, 0, 3, 3, "ok"),
        (1, 61, 3, 0, "warning"),
        (2, 301, 3, 0, "failed"),
    ],
)
def test_only_the_pushers_own_trouble_is_a_fault(pushers, lag, endpoints, failing, result):
    assert check_push(PushStatus(pushers, lag, endpoints, failing, 0)).result == result
