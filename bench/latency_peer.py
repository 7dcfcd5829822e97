"""The peer of the latency row: a client that only sends, waits and reads the clock.

What it reports beyond the server's log is the machine's share of the error.
"""

import json
import select
import socket
import sys
import time

REQUEST = b"GET / HTTP/1.1\r\nHost: bench\r\n\r\n"


def latencies_ms(port: int, rate: int, seconds: int) -> list[float]:
    idle: list[socket.socket] = []
    sent_at: dict[socket.socket, float] = {}
    latencies: list[float] = []
    began, sent, planned = time.monotonic(), 0, rate * seconds
    while len(latencies) < planned:
        wait = began + sent / rate - time.monotonic() if sent < planned else None
        # Unlike epoll, select takes a time-out of less than a millisecond.
        for link in select.select(sent_at, [], [], wait and max(wait, 0))[0]:
            if not link.recv(4096).endswith(b"ok"):
                sys.exit("the server's reply is not whole")
            latencies.append((time.monotonic() - sent_at.pop(link)) * 1000)
            idle.append(link)
        if wait is not None and wait <= 0:
            link = idle.pop() if idle else socket.create_connection(("127.0.0.1", port))
            sent_at[link] = time.monotonic()
            link.sendall(REQUEST)
            sent += 1
    return latencies


if __name__ == "__main__":
    print(json.dumps(latencies_ms(*map(int, sys.argv[1:]))))
