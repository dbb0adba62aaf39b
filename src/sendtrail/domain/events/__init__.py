"""Reading a webhook's body, and the forms that an event takes on a topic."""
