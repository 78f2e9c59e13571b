"""A loopback TCP relay that slows, counts, alters and breaks connections to a remote server."""

import itertools
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from .process import LOOPBACK, free_port
from .remote import Remote

# Large buffers would let the server finish sending long before the cap allows.
BUFFER_BYTES = 64 * 1024
# Loopback's own segments are as large as those buffers, which makes TCP stall on delayed ACKs.
SEGMENT_BYTES = 8 * 1024
# How far a direction may catch up after sleeping too long. Idle time earns no more than this.
CATCH_UP_SECONDS = 0.005
# A packet starts with three bytes of length and a sequence number.
HEADER_BYTES = 4
COM_QUERY = b"\x03"
TOO_MANY_CONNECTIONS = 1040


class Relay:
    """Use it in a `with` block, and connect to `endpoint`. Attributes may change at any time.

    bandwidth     bytes a second, for each direction of each connection
    latency       seconds by which each answer is held back
    connections   accepted so far; open_connections are those not yet closed
    most_open     the most that have been open at once
    limit         beyond this many open connections, logins are refused as too many
    servers       where connections go, in turn, as from a load balancer
    round_trips   answers that followed a request. Requests sent without waiting share one,
                  as long as they are all sent within `latency`
    bytes_down    bytes passed from the server to clients
    sent          if set to a bytearray, it collects all that clients send

    These two take the payload of each packet from a client, and so need plain text:

    rewrite       returns the payload to pass on
    answer        returns a payload to send back in the server's place, or None
    """

    def __init__(self, server: Remote, bandwidth: float | None = None, latency: float = 0) -> None:
        self.bandwidth, self.latency = bandwidth, latency
        self.connections = self.round_trips = self.bytes_down = 0
        self.sent: bytearray | None = None
        self.rewrite: Callable[[bytes], bytes] | None = None
        self.answer: Callable[[bytes], bytes | None] | None = None
        self.most_open = 0
        self.limit: int | None = None
        self.servers: Sequence[Remote] = [server]
        self._links: set[_Link] = set()
        self._cut_at: int | None = None
        self._stall_at: int | None = None
        self._stall_new = False
        self._changed = threading.Condition()

        self.endpoint = replace(server, host=LOOPBACK, port=free_port())
        self.revive()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def kill(self) -> None:
        """Close all connections and the port, until revive()."""
        if self._acceptor.is_alive():
            self._listener.shutdown(socket.SHUT_RDWR)
            self._acceptor.join()
            self._listener.close()
        self.cut()

    def revive(self) -> None:
        self._listener = _small_socket(socket.AF_INET)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind((LOOPBACK, self.endpoint.port))
        self._listener.listen()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    @property
    def open_connections(self) -> int:
        return len(self._links)

    @property
    def stalled(self) -> bool:
        return self._stall_at is not None and self.bytes_down >= self._stall_at

    def cut(self, after: int | None = None) -> None:
        """Close all connections now, or the one in use once `after` more bytes have passed down."""
        with self._changed:
            if after:
                self._cut_at = self.bytes_down + after
            else:
                for link in list(self._links):
                    self._close(link)

    def spare(self) -> None:
        """Call off a cut that is still to come."""
        self._cut_at = None

    def at_commit(self, number: int, action: Callable[[], bytes | None]) -> None:
        """Act just before the Nth COMMIT from now is passed on. This takes over `rewrite`.

        The action may return a payload to send in its place.
        """
        def rewrite(payload: bytes) -> bytes:
            if payload.startswith(COM_QUERY + b"COMMIT") and next(commits) == number:
                return action() or payload
            return payload

        commits = itertools.count(1)
        self.rewrite = rewrite

    def stall(self, after: int = 0, new_connections: bool = False) -> None:
        """Once `after` more bytes have passed down, hold back answers until resume().

        Connections opened during the stall still work unless `new_connections` is set,
        since a client needs one to cancel its query.
        """
        with self._changed:
            self._stall_at = self.bytes_down + after
            self._stall_new = new_connections
            for link in self._links:
                link.opened_in_stall = False

    def resume(self) -> None:
        with self._changed:
            self._stall_at = None
            self._changed.notify_all()

    def _accept(self) -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                link = _Link(self._listener.accept()[0], self.stalled)
                with self._changed:
                    if self.limit is not None and len(self._links) >= self.limit:
                        with link.client, suppress(OSError):
                            link.client.sendall(_packet(0, error_payload(TOO_MANY_CONNECTIONS)))
                        continue
                    target = self.servers[self.connections % len(self.servers)]
                    self.connections += 1
                    self._links.add(link)
                    self.most_open = max(self.most_open, len(self._links))
                threading.Thread(target=self._serve, args=[link, target], daemon=True).start()

    def _serve(self, link: "_Link", target: Remote) -> None:
        with link.client, suppress(OSError):
            try:
                family, *_, address = socket.getaddrinfo(target.host, target.port,
                                                         type=socket.SOCK_STREAM)[0]
                with _small_socket(family) as server:
                    server.connect(address)
                    link.sockets.append(server)
                    requests = threading.Thread(target=self._pass_up, args=[link, server],
                                                daemon=True)
                    requests.start()
                    self._pass_down(link, server)
                    requests.join()
            finally:
                self._close(link)

    def _pass_up(self, link: "_Link", server: socket.socket) -> None:
        pace = _Pace()
        with suppress(OSError):
            while data := link.client.recv(BUFFER_BYTES):
                link.asked = True
                pace.wait(len(data), self.bandwidth)
                if self.sent is not None:
                    self.sent += data
                server.sendall(self._alter(link, data) if self.rewrite or self.answer else data)
        self._close(link)

    def _alter(self, link: "_Link", data: bytes) -> bytes:
        """What the server is to get for the packets that this data completes."""
        link.unparsed += data
        altered = b""
        while len(link.unparsed) >= (end := HEADER_BYTES
                                     + int.from_bytes(link.unparsed[:3], "little")):
            sequence, payload = link.unparsed[3], link.unparsed[HEADER_BYTES:end]
            link.unparsed = link.unparsed[end:]
            if self.answer and (reply := self.answer(payload)) is not None:
                link.client.sendall(_packet(sequence + 1, reply))
            else:
                altered += _packet(sequence, self.rewrite(payload) if self.rewrite else payload)
        return altered

    def _pass_down(self, link: "_Link", server: socket.socket) -> None:
        pace = _Pace()
        with suppress(OSError):
            while data := server.recv(BUFFER_BYTES):
                if link.asked:
                    time.sleep(self.latency)
                    with self._changed:
                        link.asked = False
                        self.round_trips += 1
                pace.wait(len(data), self.bandwidth)
                while data:
                    size, last = self._admit(link, len(data))
                    link.client.sendall(data[:size])
                    data = data[size:]
                    if last:
                        raise ConnectionAbortedError
        self._close(link)

    def _admit(self, link: "_Link", size: int) -> tuple[int, bool]:
        """Wait out a stall. Return how many bytes may pass, and whether to cut after them."""
        with self._changed:
            self._changed.wait_for(lambda: link not in self._links or not self.stalled
                                   or link.opened_in_stall and not self._stall_new)
            if link not in self._links:
                return 0, True
            for mark in (self._cut_at, self._stall_at):
                if mark is not None and mark > self.bytes_down:
                    size = min(size, mark - self.bytes_down)
            self.bytes_down += size
            return size, self.bytes_down == self._cut_at

    def _close(self, link: "_Link") -> None:
        with self._changed:
            for end in link.sockets:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self._links.discard(link)
            self._changed.notify_all()


class _Link:
    """One relayed connection."""

    def __init__(self, client: socket.socket, opened_in_stall: bool) -> None:
        self.client = client
        self.sockets = [client]
        self.opened_in_stall = opened_in_stall
        self.asked = False
        self.unparsed = b""


class _Pace:
    """Holds one direction of a connection to its bandwidth."""

    def __init__(self) -> None:
        self._due = 0.0

    def wait(self, size: int, bandwidth: float | None) -> None:
        if bandwidth:
            now = time.monotonic()
            self._due = max(self._due, now - CATCH_UP_SECONDS) + size / bandwidth
            time.sleep(max(0, self._due - now))


def error_payload(code: int) -> bytes:
    """For `answer` to return."""
    return b"\xff" + code.to_bytes(2, "little") + f"#HY000the relay's error {code}".encode()


def _packet(sequence: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([sequence]) + payload


def _small_socket(family: int) -> socket.socket:
    """Sockets that a listener accepts inherit these options."""
    result = socket.socket(family)
    result.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, BUFFER_BYTES)
    result.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
    result.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SEGMENT_BYTES)
    result.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return result
