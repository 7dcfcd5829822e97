"""The locustfile of a load that brings none: each user repeats the step's request.

Unlike Locust's own clients, it bounds a whole request in time and never sends one
again by itself, so its figures mean what the built-in generator's do.
"""

import http.client
import os
import random
import select
import ssl
import string
import time
from urllib.parse import quote, urlsplit

import gevent
from locust import User, task
from longhaul_locust import JOB, Failure, recorder

REFUSED_PAUSE_S = 0.01
URL = urlsplit(JOB["url"])
TARGET = quote((URL.path or "/") + (f"?{URL.query}" if URL.query else ""), safe=string.punctuation)
PACE_S = 1 / JOB["rate_per_user"] if JOB["rate_per_user"] else 0.0

HEADERS = {"User-Agent": b"longhaul"}
for name, header in JOB["headers"].items():
    secret = os.environ[header["env"]].strip() if "env" in header else ""
    HEADERS[name.title()] = (header.get("text", "") + secret).encode()


def connect() -> http.client.HTTPConnection:
    if URL.scheme == "http":
        return http.client.HTTPConnection(URL.netloc)
    context = ssl.create_default_context()
    if JOB["insecure"]:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return http.client.HTTPSConnection(URL.netloc, context=context)


def retryable(failure: Failure) -> bool:
    status = failure.cause.removeprefix("status ")
    return not JOB["retry_on"] or bool({status, status[0] + "xx"} & set(JOB["retry_on"]))


class Longhaul(User):  # type: ignore[misc]
    def on_start(self) -> None:
        self._connection = connect()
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
        # The service may close an idle connection. That is no failure of the next request.
        if self._connection.sock and select.select([self._connection.sock], [], [], 0)[0]:
            self._connection.close()
        try:
            with gevent.Timeout(JOB["request_timeout_s"], late):
                body = JOB["request_body"].encode() or None
                self._connection.request(JOB["method"], TARGET, body, HEADERS)
                reply = self._connection.getresponse()
                text = reply.read().decode(errors="replace").strip()
        except (Failure, OSError, http.client.HTTPException) as error:
            self._connection.close()
            return late if error is late else Failure("connection", repr(error))
        if reply.status >= 400:
            return Failure(f"status {reply.status}", f"status {reply.status}, {text[:120]!r}")
        if JOB["body"] is not None and text != JOB["body"].strip():
            return Failure("body", f"the body was {text[:120]!r}, not {JOB['body'][:120]!r}")
        return None
