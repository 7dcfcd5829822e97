"""The locustfile of a load that brings none: each user repeats the step's request.

Unlike Locust's own clients, it bounds a whole request in time and never sends one
again by itself, so its figures mean what the built-in generator's do.
"""

from __future__ import annotations

import http.client
import os
import random
import select
import socket
import ssl
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import gevent
from locust import User, task
from longhaul_locust_job import JOB, Failure
from longhaul_locust_recorder import recorder
from longhaul_locust_reply import judge

REFUSED_PAUSE_S = 0.01
ALWAYS_SAFE_IDLE_S = 0.08
URL = urlsplit(JOB["url"])
TARGET = JOB["url"].removeprefix(f"{URL.scheme}://{URL.netloc}")
BODY = Path("longhaul_locust_body").read_bytes()
PACE_S = 1 / JOB["rate_per_user"] if JOB["rate_per_user"] else 0.0


def value_of(line: dict[str, str]) -> str:
    return line.get("text", "") + (os.environ[line["env"]].strip() if "env" in line else "")


def with_query(target: str) -> str:
    for line in JOB["query"]:
        joint = "?" if "?" not in target else "" if target.endswith(("?", "&")) else "&"
        target += f"{joint}{quote(line['name'], safe='')}={quote(value_of(line), safe='')}"
    return target


def header_lines() -> list[tuple[str, str]]:
    lines = []
    for header in JOB["headers"]:
        if header["name"].lower() not in ("content-length", "transfer-encoding"):
            lines.append((header["name"].title(), value_of(header)))
    defaults = {"Host": URL.netloc, "User-Agent": "longhaul"}
    if BODY or JOB["method"] in ("POST", "PUT", "PATCH"):
        defaults["Content-Length"] = str(len(BODY))
    return [line for line in defaults.items() if line[0] not in dict(lines)] + lines


HEADERS = header_lines()
WIRE_TARGET = with_query(TARGET)


def connect() -> http.client.HTTPConnection:
    if URL.scheme == "http":
        return http.client.HTTPConnection(URL.netloc)
    context = ssl.create_default_context()
    if JOB["insecure"]:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection(URL.netloc, context=context)


def is_open(sock: socket.socket) -> bool:
    poll = select.poll()  # select.select fails from a thousand users on.
    poll.register(sock, select.POLLIN)
    return not poll.poll(0)


class IdleLimit:
    """Learns for how long the service lets a connection lie idle, as the built-in generator does.

    A request that is sent just as the service closes is lost, and looks like one that it dropped.
    """

    def __init__(self) -> None:
        self._safe_s = ALWAYS_SAFE_IDLE_S
        self._testing = False

    def drop_if_stale(self, connection: http.client.HTTPConnection, idle_s: float) -> None:
        if connection.sock and not is_open(connection.sock):
            connection.close()
        if not connection.sock or idle_s <= self._safe_s:
            return
        if not self._testing:
            self._testing, margin_s = True, max(idle_s / 20, 0.1)
            gevent.spawn_later(2 * margin_s, self._test, connection.sock, idle_s + margin_s)
            connection.sock = None
        connection.close()

    def _test(self, sock: socket.socket, idle_s: float) -> None:
        if is_open(sock):
            self._safe_s = idle_s
        sock.close()
        self._testing = False

    def forget(self) -> None:
        self._safe_s = ALWAYS_SAFE_IDLE_S


idle_limit = IdleLimit()


def retryable(failure: Failure) -> bool:
    status = failure.cause.removeprefix("status ")
    return not JOB["retry_on"] or bool({status, status[0] + "xx"} & set(JOB["retry_on"]))


class Longhaul(User):  # type: ignore[misc]
    def on_start(self) -> None:
        self._connection = connect()
        self._used_at = 0.0
        # Paced users are spread over one interval, so they do not send in waves.
        self._due = time.time() + random.uniform(0, PACE_S)

    @task
    def request(self) -> None:
        gevent.sleep(max(self._due - time.time(), 0))
        began = time.time()
        if not recorder.is_open(began):
            gevent.sleep(0.1)
            return
        with recorder.in_flight():
            failure, retries = self._send(), 0
            while failure and retries < JOB["retries"] and retryable(failure):
                gevent.sleep(JOB["retry_backoff_s"])
                failure, retries = self._send(), retries + 1
            self.environment.events.request.fire(
                request_type=JOB["method"],
                name=TARGET,
                response_time=(time.time() - began) * 1000,
                response_length=0,
                exception=failure,
                context={"longhaul_retries": retries},
            )
        refused = failure and failure.cause == "connection"
        self._due = max(self._due + PACE_S, time.time() + (REFUSED_PAUSE_S if refused else 0))

    def _send(self) -> Failure | None:
        late = Failure("timeout", "no reply within the request_timeout")
        connection = self._connection
        idle_limit.drop_if_stale(connection, time.time() - self._used_at)
        try:
            with gevent.Timeout(JOB["request_timeout_s"], late):
                connection.putrequest(
                    JOB["method"], WIRE_TARGET, skip_host=True, skip_accept_encoding=True
                )
                for name, value in HEADERS:
                    connection.putheader(name, value.encode())
                connection.endheaders(BODY or None)
                failure = judge(connection.getresponse(), recorder.progress)
        except (Failure, OSError, http.client.HTTPException) as error:
            connection.close()
            if error is late:
                return late
            idle_limit.forget()
            return Failure("connection", repr(error))
        self._used_at = time.time()
        return failure
