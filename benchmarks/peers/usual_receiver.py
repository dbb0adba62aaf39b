"""The receiver that teams usually write: FastAPI, svix, a pool, one insert."""

import json
import os
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from psycopg_pool import AsyncConnectionPool
from svix.webhooks import Webhook, WebhookVerificationError

TABLE = """
    CREATE TABLE IF NOT EXISTS usual_events (
        svix_id text PRIMARY KEY,
        type text NOT NULL,
        received_at timestamptz NOT NULL DEFAULT now(),
        payload jsonb NOT NULL
    )
"""
INSERT = """
    INSERT INTO usual_events (svix_id, type, payload) VALUES (%s, %s, %s) ON CONFLICT DO NOTHING
"""


def create_app():
    webhook = Webhook(os.environ["RESEND_WEBHOOK_SECRET"])
    pool = AsyncConnectionPool(
        os.environ["DATABASE_URL"], min_size=10, open=False, kwargs={"autocommit": True}
    )

    @asynccontextmanager
    async def lifespan(_app):
        async with pool:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/webhooks/resend")
    async def receive(request: Request):
        body = await request.body()
        try:
            webhook.verify(body, dict(request.headers))
        except WebhookVerificationError:
            return Response(status_code=401)
        row = [request.headers["svix-id"], json.loads(body)["type"], body.decode()]
        async with pool.connection() as connection:
            await connection.execute(INSERT, row)
        return Response(b"ok\n")

    return app
