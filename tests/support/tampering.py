"""A proxy for a lone broker, which makes one Produce request fail and lets the next one pass."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer

_PRODUCE = b"\0\0"


def _frames(stream):
    while length := stream.read(4):
        yield length + stream.read(int.from_bytes(length))


@contextmanager
def failing_first_batch(broker, topic):
    """Yield the proxy's address, and an event that is set once it has done so.

    The first batch for the topic is held until a second comes, and is then sent on to a partition
    that does not exist: a passing error, like that of a leader which is not ready.
    """
    host, port = broker.split(":")
    done, name = threading.Event(), topic.encode()

    def advertise_the_proxy(upstream, client):
        ours, theirs = (
            host.encode() + p.to_bytes(4) for p in (server.server_address[1], int(port))
        )
        with suppress(OSError):
            for frame in _frames(upstream.makefile("rb")):
                client.sendall(frame.replace(theirs, ours))

    class Relay(StreamRequestHandler):
        def handle(self):
            with socket.create_connection((host, port)) as upstream, suppress(OSError):
                arguments = (upstream, self.connection)
                threading.Thread(target=advertise_the_proxy, args=arguments, daemon=True).start()
                held = b""
                for frame in _frames(self.rfile):
                    if done.is_set() or frame[4:6] != _PRODUCE or name not in frame[:400]:
                        upstream.sendall(frame)
                    elif held:
                        upstream.sendall(held + frame)
                        done.set()
                    else:
                        # After the name comes the number of partitions, and then the first.
                        at = frame.index(name) + len(name) + 1
                        held = frame[:at] + (999).to_bytes(4) + frame[at + 4 :]
                upstream.shutdown(socket.SHUT_RDWR)

    with ThreadingTCPServer((host, 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"{host}:{server.server_address[1]}", done
        finally:
            server.shutdown()
