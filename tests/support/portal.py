"""Visiting a portal as a browser would: by its links and forms."""

import socket
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit

import httpx

from sendtrail.infra.web import WebLoop


@dataclass
class Target:
    method: str
    path: str
    fields: dict


class Document(HTMLParser):
    """A page's text, and the requests that its links, images and forms make to its own site."""

    def __init__(self, html):
        super().__init__()
        self.targets, self.csrf_token, self._texts, self._form = [], None, [], None
        self.feed(html)
        self.text = " ".join(" ".join(self._texts).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        address = urlsplit(given.get("href") or given.get("src") or "")
        if address.path.startswith("/") and not address.netloc:
            self.targets.append(Target("GET", address.path, dict(parse_qsl(address.query))))
        if tag == "form" and "action" in given:
            self._form = Target(given.get("method", "get").upper(), given["action"], {})
            self.targets.append(self._form)
        if tag in ("input", "select", "textarea") and self._form and "name" in given:
            is_unchecked = given.get("type") == "checkbox" and "checked" not in given
            self._form.fields[given["name"]] = "" if is_unchecked else given.get("value") or ""
            if given["name"] == "csrf_token":
                self.csrf_token = given["value"]

    def handle_endtag(self, tag):
        if tag == "form":
            self._form = None

    def handle_data(self, data):
        self._texts.append(data)


class Guest(httpx.Client):
    def __init__(self, url, link):
        super().__init__(base_url=url, follow_redirects=True, timeout=30)
        self.first = self.get("/sign-in", params=urlsplit(link).query)
        self.csrf_token = Document(self.first.text).csrf_token

    def ask(self, target):
        if target.method == "GET":
            return self.get(target.path, params=target.fields)
        # With a page's one-time token, a second request would only repeat the first one's answer.
        fields = {name: text for name, text in target.fields.items() if name != "form_token"}
        return self.post(target.path, data=fields | {"csrf_token": self.csrf_token})

    def submit(self, path, **fields):
        return self.ask(Target("POST", path, fields))


@contextmanager
def serving(site):
    """Serve a site from a thread of this process, and yield its URL."""
    listener, stop = socket.create_server(("127.0.0.1", 0)), threading.Event()

    def serve():
        with closing(WebLoop(site.app, listener)) as loop:
            while not stop.is_set():
                loop.turn()

    url, thread = f"http://127.0.0.1:{listener.getsockname()[1]}", threading.Thread(target=serve)
    thread.start()
    try:
        yield url
    finally:
        stop.set()
        thread.join()
