"""The MySQL protocol's packets, and a loopback relay that rewrites whole replies."""

import socket
import struct
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto

from .process import LOOPBACK
from .remote import Remote

COM_QUIT, COM_PREPARE, COM_EXECUTE, COM_CLOSE = b"\x01", b"\x16", b"\x17", b"\x19"
OK, ERROR, EOF, NULL = b"\x00", b"\xff", b"\xfe", b"\xfb"

# What ends a column's definition: character set, length, type, flags and decimals
COLUMN_TRAITS = struct.Struct("<HIBHBxx")

# A client that is silent for this long after a damaged reply may be awaiting the rest of it.
PATIENCE_SECONDS = 0.05


class Kind(Enum):
    STATUS = auto()  # a greeting, OK, EOF, error, or request for a file
    COUNT = auto()
    COLUMN = auto()
    TEXT_ROW = auto()
    BINARY_ROW = auto()


Packets = list[tuple[Kind, bytes]]


@dataclass(frozen=True)
class Reply:
    request: bytes  # empty for the greeting
    position: int  # among the replies of its connection
    sequence: int  # of its first packet
    packets: Packets

    def framed(self, packets: Packets | None = None) -> bytes:
        """Its own packets as they are sent, or others in their place."""
        return b"".join(_frame(self.sequence + number, payload) for number, (_, payload)
                        in enumerate(self.packets if packets is None else packets))


def _frame(sequence: int, payload: bytes) -> bytes:
    return len(payload).to_bytes(3, "little") + bytes([sequence % 256]) + payload


def join_cells(cells: Sequence[bytes | None]) -> bytes:
    """Values as a text row has them, each after its length."""
    return b"".join(NULL if cell is None else bytes([len(cell)]) + cell if len(cell) < 251
                    else b"\xfd" + len(cell).to_bytes(3, "little") + cell for cell in cells)


def split_cells(payload: bytes) -> list[bytes | None]:
    cells: list[bytes | None] = []
    while payload:
        start = {0xfc: 3, 0xfd: 4}.get(payload[0], 1)
        length = 0 if payload[:1] == NULL else int.from_bytes(payload[start > 1:start], "little")
        cells.append(None if payload[:1] == NULL else payload[start:start + length])
        payload = payload[start + length:]
    return cells


class _Peer:
    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._file = connection.makefile("rb")
        self.sequence = 0

    def __enter__(self) -> "_Peer":
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def read(self) -> bytes:
        header = self._file.read(4)
        if len(header) < 4:
            raise ConnectionAbortedError
        self.sequence = header[3]
        return self._file.read(int.from_bytes(header[:3], "little"))

    def _read_to_end(self, kind: Kind) -> Packets:
        packets: Packets = []
        while (payload := self.read())[:1] not in (EOF, ERROR):
            packets.append((kind, payload))
        return [*packets, (Kind.STATUS, payload)]

    def read_reply(self, request: bytes, is_command: bool, position: int) -> Reply:
        first = self.read()
        sequence, packets = self.sequence, [(Kind.STATUS, first)]
        if position == 0:
            # Without MariaDB's extensions, both servers' results have one layout.
            at = first.index(0) + 28
            packets = [(Kind.STATUS, first[:at] + bytes(4) + first[at + 4:])]
        elif is_command and request[:1] == COM_PREPARE and first[:1] == OK:
            for count in struct.unpack("<HH", first[5:9]):
                packets += self._read_to_end(Kind.COLUMN) if count else []
        elif is_command and first[:1] not in (OK, ERROR, NULL):
            packets = [(Kind.COUNT, first), *self._read_to_end(Kind.COLUMN)]
            packets += self._read_to_end(Kind.BINARY_ROW if request[:1] == COM_EXECUTE
                                         else Kind.TEXT_ROW)
        return Reply(request, position, sequence, packets)


class ReplyRelay:
    """Use it in a `with` block, and connect to `endpoint` in plain text.

    rewrite   returns the bytes that the client gets for a reply
    hangs_up  whether to close a connection that falls silent after a changed reply
    """

    def __init__(self, server: Remote, hangs_up: bool = True) -> None:
        self.rewrite: Callable[[Reply], bytes] = Reply.framed
        self._server, self._hangs_up = server, hangs_up
        self._listener = socket.create_server((LOOPBACK, 0))
        self.endpoint = replace(server, host=LOOPBACK, port=self._listener.getsockname()[1],
                                sslmode="disable")
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def __enter__(self) -> "ReplyRelay":
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]],
                                 daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        rewrite = self.rewrite  # so that one case's stragglers cannot disturb the next
        with (client, suppress(OSError),
              socket.create_connection((self._server.host, self._server.port)) as server,
              _Peer(client) as requests, _Peer(server) as replies):
            reply = replies.read_reply(b"", False, 0)
            while True:
                data = rewrite(reply)
                if self._hangs_up and data != reply.framed():
                    client.settimeout(PATIENCE_SECONDS)
                    server.settimeout(20 * PATIENCE_SECONDS)
                client.sendall(data)

                sends_file = reply.packets[0][1][:1] == NULL
                while True:
                    request = requests.read()
                    server.sendall(_frame(requests.sequence, request))
                    if not request or not (sends_file or request[:1] == COM_CLOSE):
                        break
                if request == COM_QUIT:
                    return
                reply = replies.read_reply(request, reply.position > 0 and requests.sequence == 0,
                                           reply.position + 1)
