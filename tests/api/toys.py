"""Endpoints that do what a test tells them, so that the frame is tested apart from any subject."""

import secrets
import threading
from dataclasses import dataclass, replace
from typing import Any

from sendtrail.api.endpoint import Endpoint
from sendtrail.errors import SendtrailError
from sendtrail.operations.operation import Request, Time, change, query


class Given(Request):
    name: str = ""
    recipient: str | None = None
    since: Time | None = None
    types: list[str] | None = None
    number: int = 0
    data: Any = None
    hold: bool = False


@dataclass(frozen=True)
class Made:
    given: Given
    secret: str

    def summary(self):
        return "Made."


class Toys:
    def __init__(self):
        self.held, self.go_on, self.faults = [], threading.Event(), []

        def echo(context, request: Given) -> Made:
            context.db.execute("SELECT %s::integer", [request.number])
            if request.hold:
                self.held.append(context.caller.name)
                assert self.go_on.wait(60)
            return Made(request, f"secret-{secrets.token_hex()}")

        def make(context, request: Given) -> Made:
            fault = self.faults.pop() if self.faults else None
            if isinstance(fault, SendtrailError):
                raise fault
            context.db.execute("INSERT INTO toys VALUES (%s)", [request.name])
            if fault:  # To the database, this is how a process dies.
                context.db.execute("SELECT pg_terminate_backend(pg_backend_pid())")
            return echo(context, request)

        making = Endpoint("POST", "/toys", change("jobs:write", "Make", for_tenants=True)(make))
        self.endpoints = [
            Endpoint("GET", "/toys", query("jobs:read", for_tenants=True)(echo)),
            making,
            replace(making, path="/toy-jobs", status=202),
            replace(making, method="PUT", path="/toys/{name}"),
        ]
