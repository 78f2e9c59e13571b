"""Random ways to spoil a server's reply, from single bytes to well-formed nonsense."""

from collections.abc import Callable
from random import Random

from .protocol import (COLUMN_TRAITS, EOF, ERROR, NULL, OK, Kind, Packets, Reply, join_cells,
                       split_cells)

EDGE_BYTES = [0, 1, 2, 0x0c, 0x7f, 0x80, 0xfa, 0xfb, 0xfc, 0xfd, 0xfe, 0xff]
COLUMN_TYPES = [*range(20), 225, 242, *range(245, 256)]

NUMBERS = [b"-7", b"1e308", b"-1e308", b"1e-320", b"nan", b"inf", b"9223372036854775807",
           b"-9223372036854775808", b"18446744073709551615", b"9" * 400]
DECLARATIONS = [b"enum(", b"set('a", b"bit(0)", b"bit(2147483647)", b"decimal(0,9)",
                b"decimal(2147483647,32767)", b"decimal(5,-9)", b"float(99999,99999)",
                b"varchar(2147483647)", b"binary(2147483647)", b"datetime(99)", b"vector(-1)"]
CELLS = [*NUMBERS, *DECLARATIONS, None, b"", b"0", b"1", b"2", b"-", b"x" * 300, b"x" * 70_000,
         b"\xff\xfe", b"\xf0\x9f", b"a\0b", b"'", b"`", b"\\", b"%s%n", b"ABC", b"NO", b"PRIMARY",
         b"id", b"0000-00-00", b"2000-13-45", b"b'1", b"int", b"text", b"double", b"json", b"date",
         b"utf8mb4_", b"_bin", b"8.0.11-TiDB-v", b"8.0.11-TiDB-v99999999999999999999"]

# Conflicts, refusals and lost connections, which each have their own handling
ERROR_CODES = [0, 1, 1045, 1054, 1062, 1064, 1105, 1148, 1205, 1213, 1292, 1317, 1406, 2006, 2013,
               2027, 5000, 8004, 9007, 65535]


def spoil_bytes(rng: Random, data: bytes) -> bytes:
    # Lengths and markers come early.
    at = rng.randrange(min(len(data), rng.choice([4, 16, len(data)])) or 1)
    edge = bytes([rng.choice(EDGE_BYTES)])
    return data[:at] + rng.choice([b"", data[at + 1:], edge + data[at:], edge + data[at + 1:],
                                   edge * 9 + data[at + 9:], rng.randbytes(1) + data[at + 1:]])


def random_traits(rng: Random) -> bytes:
    return COLUMN_TRAITS.pack(rng.choice([0, 46, 63, 65535]),
                              rng.choice([0, 1, 8, 20, 65, 2**31 - 1, 2**32 - 1]),
                              rng.choice(COLUMN_TYPES), rng.choice([0, 32, rng.getrandbits(16)]),
                              rng.choice([0, 0, 2, 6, 7, 30, 31, 255]))


def _pick(rng: Random, packets: Packets, *kinds: Kind) -> int | None:
    """Each kind of packet is as likely as another, however many there are of it."""
    present = [kind for kind in kinds or Kind if any(kind is each for each, _ in packets)]
    if not present:
        return None
    kind = rng.choice(present)
    return rng.choice([at for at, (each, _) in enumerate(packets) if each is kind])


def _change(rng: Random, reply: Reply, change: Callable[[bytes], bytes], *kinds: Kind) -> bytes:
    packets = list(reply.packets)
    if (at := _pick(rng, packets, *kinds)) is not None:
        packets[at] = (packets[at][0], change(packets[at][1]))
    return reply.framed(packets)


def _random_status(rng: Random) -> bytes:
    text = rng.choice(CELLS) or b""
    return rng.choice([
        OK + b"\0\0\x02\0\0\0", EOF + b"\0\0\x02\0", NULL + text, b"",
        OK + (b"\xfe" + rng.randbytes(8)) * 2 + rng.randbytes(4) + join_cells([text]),
        ERROR + rng.choice(ERROR_CODES).to_bytes(2, "little") + b"#HY000" + text,
        ERROR + rng.randbytes(rng.randrange(9))])


def cut_short(rng: Random, reply: Reply) -> bytes:
    return reply.framed()[:rng.randrange(len(reply.framed()))]


def spoil_framing(rng: Random, reply: Reply) -> bytes:
    return spoil_bytes(rng, reply.framed())


def spoil_packet(rng: Random, reply: Reply) -> bytes:
    return _change(rng, reply, lambda payload: spoil_bytes(rng, payload))


def shorten_packet(rng: Random, reply: Reply) -> bytes:
    return _change(rng, reply, lambda payload: payload[:rng.randrange(len(payload))])


def replace_packet(rng: Random, reply: Reply) -> bytes:
    return _change(rng, reply, lambda _: _random_status(rng))


def replace_reply(rng: Random, reply: Reply) -> bytes:
    end = (Kind.STATUS, EOF + b"\0\0\x02\0")
    column = join_cells([b"def", b"", b"", b"", b"a", b"a", random_traits(rng)])
    rows = [(Kind.COUNT, b"\x01"), (Kind.COLUMN, column), end, (Kind.TEXT_ROW, b"\x011"), end]
    return reply.framed(rows if rng.random() < 0.3 else [(Kind.STATUS, _random_status(rng))])


def drop_or_repeat_packet(rng: Random, reply: Reply) -> bytes:
    at = _pick(rng, reply.packets) or 0
    return reply.framed(reply.packets[:at] + [reply.packets[at]] * rng.choice([0, 2, 40])
                        + reply.packets[at + 1:])


def drop_rows(_: Random, reply: Reply) -> bytes:
    return reply.framed([(kind, payload) for kind, payload in reply.packets
                         if kind not in (Kind.TEXT_ROW, Kind.BINARY_ROW)])


def keep_first_column(_: Random, reply: Reply) -> bytes:
    if reply.packets[0][0] is not Kind.COUNT:
        return reply.framed()
    return reply.framed([(Kind.COUNT, b"\x01"), reply.packets[1], *(
        (kind, join_cells(split_cells(payload)[:1]) if kind is Kind.TEXT_ROW else payload)
        for kind, payload in reply.packets[2:] if kind is not Kind.COLUMN)])


def retype_column(rng: Random, reply: Reply) -> bytes:
    return _change(rng, reply, lambda payload: payload[:-COLUMN_TRAITS.size] + random_traits(rng),
                   Kind.COLUMN)


def _replace_cell(rng: Random, payload: bytes) -> bytes:
    cells = split_cells(payload)
    at = rng.randrange(min(len(cells), rng.choice([3, len(cells)])))
    cells[at] = rng.choice([None, spoil_bytes(rng, cells[at] or b""), *rng.sample(CELLS, 6)])
    return join_cells(cells)


def rename_column(rng: Random, reply: Reply) -> bytes:
    return _change(rng, reply, lambda payload: _replace_cell(rng, payload), Kind.COLUMN)


def replace_values(rng: Random, reply: Reply) -> bytes:
    share = rng.choice([0.1, 1])
    return reply.framed([
        (kind, _replace_cell(rng, payload) if kind is Kind.TEXT_ROW and rng.random() < share
         else payload) for kind, payload in reply.packets])


DAMAGES = [cut_short, spoil_framing, *[spoil_packet] * 3, shorten_packet, replace_packet,
           replace_reply, drop_or_repeat_packet, drop_rows, keep_first_column,
           *[retype_column] * 2, rename_column, *[replace_values] * 8]


def damage(rng: Random, reply: Reply) -> tuple[str, bytes]:
    """The name of a damage that changes the reply, and what is left of it."""
    while True:
        chosen = rng.choice(DAMAGES)
        if (data := chosen(rng, reply)) != reply.framed():
            return chosen.__name__, data
