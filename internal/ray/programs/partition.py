"""Drops all packets to and from some addresses, for a time or until SIGTERM.

Usage: partition.py SECONDS ADDRESS... It needs NET_ADMIN, and prints "cut" once the rules hold.
Ray's images have no nft or iptables, so it speaks to the kernel itself. Its table belongs to
its socket, so the kernel removes the rules however this process ends.
"""

import ipaddress
import itertools
import os
import signal
import socket
import struct
import sys
import time

NETLINK_NETFILTER, NFTABLES = 12, 10
BATCH_BEGIN, BATCH_END, NEW_TABLE, NEW_CHAIN, NEW_RULE = 16, 17, 0, 3, 6
REQUEST, ACK, CREATE, NESTED = 1, 4, 0x400, 0x8000
OWNED, INPUT, OUTPUT, DROP, NETWORK_HEADER = 2, 1, 3, 0, 1
# By the version of IP: the family of tables, and the offsets of the source and the destination.
LAYOUT = {4: (2, 12, 16), 6: (10, 8, 24)}


def attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value + b"\0" * (-len(value) % 4)


def number(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack(">I", value))


def text(kind: int, value: str) -> bytes:
    return attribute(kind, value.encode() + b"\0")


def nested(kind: int, *parts: bytes) -> bytes:
    return attribute(kind | NESTED, b"".join(parts))


def message(kind: int, flags: int, family: int, body: bytes, resource: int = 0) -> bytes:
    header = struct.pack("IHHII", 20 + len(body), kind, REQUEST | flags, 0, 0)
    return header + struct.pack(">BBH", family, 0, resource) + body


def create(link: socket.socket, kind: int, family: int, *parts: bytes) -> None:
    link.send(
        message(BATCH_BEGIN, 0, 0, b"", NFTABLES)
        + message(NFTABLES << 8 | kind, CREATE | ACK, family, b"".join(parts))
        + message(BATCH_END, 0, 0, b"", NFTABLES)
    )
    if error := -struct.unpack_from("i", link.recv(1 << 16), 16)[0]:
        sys.exit(f"the kernel refuses the rules: {os.strerror(error)}")


def drop_if(offset: int, address: bytes) -> bytes:
    def expression(name: str, *parts: bytes) -> bytes:
        return nested(1, text(1, name), nested(2, *parts))

    field = number(2, NETWORK_HEADER), number(3, offset), number(4, len(address))
    return nested(
        4,
        expression("payload", number(1, 1), *field),
        expression("cmp", number(1, 1), number(2, 0), nested(3, attribute(1, address))),
        expression("immediate", number(1, 0), nested(2, nested(2, number(1, DROP)))),
    )


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    peers = [ipaddress.ip_address(address) for address in sys.argv[2:]]
    family, source, destination = LAYOUT[peers[0].version]
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER)
    table = text(1, f"longhaul-{time.time_ns()}")
    create(link, NEW_TABLE, family, table, number(2, OWNED))
    for hook in (INPUT, OUTPUT):
        at = nested(4, number(1, hook), number(2, 0))
        create(link, NEW_CHAIN, family, table, text(3, f"hook{hook}"), at, text(7, "filter"))
    for (hook, offset), peer in itertools.product([(INPUT, source), (OUTPUT, destination)], peers):
        create(link, NEW_RULE, family, table, text(2, f"hook{hook}"), drop_if(offset, peer.packed))
    print("cut", flush=True)
    time.sleep(float(sys.argv[1]))


if __name__ == "__main__":
    main()
