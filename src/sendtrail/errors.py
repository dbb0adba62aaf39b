class SendtrailError(Exception):
    """A failure whose message tells the user the cause, and is shown without a traceback."""
