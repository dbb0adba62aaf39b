from sendtrail.infra.backoff import Backoff


def test_pauses_double_up_to_the_longest_in_python_and_in_sql(deployment):
    backoff, retries = Backoff(0.25, 3), [0, 1, 2, 3, 4, 100_000]
    expected = [0.25, 0.5, 1, 2, 3, 3]
    assert [backoff.pause(count) for count in retries] == expected
    rows = deployment.sql(f"SELECT {backoff.sql('n')} FROM unnest(%s::integer[]) AS n", retries)
    assert [pause.total_seconds() for (pause,) in rows] == expected
