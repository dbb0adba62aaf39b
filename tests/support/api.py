"""Calling operations, directly and through the HTTP API."""

import socket
import threading
from contextlib import closing, contextmanager

import httpx
from aiohttp import web

from sendtrail.api.app import mount_api
from sendtrail.api.endpoints import ENDPOINTS
from sendtrail.domain.access.keys import create_key
from sendtrail.domain.tenants.reach import ALL_TENANTS
from sendtrail.infra.database import connect
from sendtrail.infra.web import WebLoop
from sendtrail.operations.caller import Caller, Context


@contextmanager
def calling(deployment, *, scopes=("admin",), reach=ALL_TENANTS, **more):
    with connect(deployment.settings) as db:
        yield Context(db, deployment.settings, Caller("test", scopes, reach, **more))


class Api:
    """The HTTP API, on a thread of the test's own process."""

    def __init__(self, deployment, endpoints=ENDPOINTS):
        self.deployment, self._clients, self._stop = deployment, [], threading.Event()
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._thread = threading.Thread(target=self._serve, args=[listener, endpoints])
        self._thread.start()
        self.admin = self.client()

    def new_key(self, *scopes, mode="live", tenant=None):
        with connect(self.deployment.settings) as db:
            return create_key(db, mode, tenant=tenant, scopes=scopes or ["admin"])[1]

    def client(self, *scopes, **options):
        headers = {"authorization": f"Bearer {self.new_key(*scopes, **options)}"}
        client = httpx.Client(base_url=f"{self.url}/api/v1", headers=headers, timeout=60)
        self._clients.append(client)
        return client

    def close(self):
        for client in self._clients:
            client.close()
        self._stop.set()
        self._thread.join()

    def _serve(self, listener, endpoints):
        mount_api(app := web.Application(), self.deployment.settings, endpoints)
        with closing(WebLoop(app, listener)) as loop:
            while not self._stop.is_set():
                loop.turn()
