import time


def wait_for(condition, seconds=60):
    """Return the condition's first true result. The longer that takes, the less often it asks."""
    began = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"still {result!r} after {seconds} s"
        time.sleep(min(0.03 + waited / 10, 0.2))
    return result
