"""A small HTTP server for whatever a test has to receive."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def receiving(on_post, answer=b""):
    """Yield its address. `on_post(body, headers)` returns the status: None for 200, 0 for none."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = on_post(self.rfile.read(int(self.headers["content-length"])), self.headers)
            if status != 0:
                self.send_response(status or 200)
                self.end_headers()
                self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
