"""Watches Locust's users for the recorder: their requests, exceptions and deaths."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import gevent
from locust import FastHttpUser, HttpUser, TaskSet, User
from locust.clients import HttpSession
from locust.contrib.fasthttp import FastHttpSession, LocustUserAgent
from longhaul_locust_job import GOOD_STATUSES, JOB, Failure, clip, describe
from longhaul_locust_recorder import recorder

TIMEOUT = re.compile(r"time.?out|timed out|deadline.exceeded", re.IGNORECASE)


@dataclass
class LastRequest:
    """What is known of a greenlet's latest request in its current task."""

    failed: bool = False
    # Locust reports nothing of a request whose catch_response block raises.
    unreported_ms: float | None = None
    # The status and Location of a redirect that FastHttpUser followed without a trace.
    redirect: tuple[int, str] | None = None


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replaces a method by around, which gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *args, **kwargs: around(original, *args, **kwargs))


def is_http(user_class: Any) -> bool:
    return issubclass(user_class, (HttpUser, FastHttpUser))


def judge_call(error: object) -> Failure | None:
    """Judges a request that is not HTTP. Its cause is the type of its own error."""
    if not error:
        return None
    cause = type(error).__name__ if isinstance(error, BaseException) else "error"
    return Failure("timeout" if TIMEOUT.search(repr(error)) else cause, describe(error))


def judge_reply(error: object, reply: Any, redirect: tuple[int, str] | None) -> Failure | None:
    """Applies the step's status, unless the locustfile has called success or failure."""
    status = reply.status_code or 0
    if status and getattr(reply, "_manual_result", None) is None:
        first = (getattr(reply, "history", None) or [reply])[0]
        first_status, location = redirect or (first.status_code, "")
        if first_status not in GOOD_STATUSES:
            location = location or (first.headers or {}).get("location") or ""
            cause = f"status {first_status}"
            whither = f', a redirect to "{clip(location, 120)}"' if location else ""
            return Failure(cause, cause + whither)
        if status >= 400 and status in GOOD_STATUSES:
            return None
    if not error:
        return None
    if status >= 400:
        return Failure(f"status {status}", describe(error))
    if not status and TIMEOUT.search(repr(error)):
        return Failure("timeout", describe(error))
    return Failure("body" if status else "connection", describe(error))


class Watch:
    def __init__(self, environment: Any) -> None:
        self._environment = environment
        self._last: WeakKeyDictionary[Any, LastRequest] = WeakKeyDictionary()
        self._own_hosts: dict[Any, str] = {}
        # The greenlets of the users that Locust has not been asked to stop, and of
        # those whose clients do not say when they send.
        self._wanted: set[Any] = set()
        self._opaque: set[Any] = set()
        # A greenlet that is no user has reported a call, perhaps on behalf of one that waits.
        self._helper_reported = False

        environment.events.request.add_listener(self._on_request)
        environment.events.user_error.add_listener(self._on_user_error)
        environment.events.test_start.add_listener(self._note_hosts)
        wrap(environment.runner, "spawn_users", self._spawn_users)
        wrap(User, "start", self._start_user)
        wrap(User, "stop", self._stop_user)
        wrap(TaskSet, "execute_next_task", self._execute_task)
        wrap(HttpSession, "request", self._send)
        wrap(FastHttpSession, "request", self._send)
        wrap(LocustUserAgent, "_urlopen", self._send_hop)

    def look(self) -> None:
        """Takes a user that is not HTTP to await a reply whenever it does not sleep."""
        for user in self._opaque:
            if self._helper_reported:
                recorder.set_waiting(user, False)
            frame = user.gr_frame
            recorder.set_waiting(user, bool(frame) and frame.f_code is not gevent.sleep.__code__)
        self._helper_reported = False

    def _last_request(self) -> LastRequest:
        return self._last.setdefault(gevent.getcurrent(), LastRequest())

    def _execute_task(self, execute: Callable[..., None], tasks: Any) -> None:
        self._last.pop(gevent.getcurrent(), None)
        execute(tasks)

    def _send(self, send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        last = self._last[gevent.getcurrent()] = LastRequest()
        with recorder.in_flight():
            reply = send(*args, **kwargs)
        if kwargs.get("catch_response"):
            last.unreported_ms = reply.request_meta.get("response_time")
        return reply

    def _send_hop(self, send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        reply, last = send(*args, **kwargs), self._last_request()
        if 300 <= reply.status_code < 400 and not last.redirect:
            last.redirect = (reply.status_code, reply.headers.get("location") or "")
        return reply

    def _on_request(self, response_time: float | None, exception: Any = None, **event: Any) -> None:
        if sys.exc_info()[0] is gevent.GreenletExit:
            return  # Locust's measure reports a call as good when its user is killed.
        last, reply = self._last_request(), event.get("response")
        if isinstance(exception, Failure):
            failure: Failure | None = exception
        elif isinstance(getattr(reply, "status_code", None), int):
            failure = judge_reply(exception, reply, last.redirect)
        else:
            failure = judge_call(exception)
            self._helper_reported |= gevent.getcurrent() not in self._opaque
        last.failed, last.unreported_ms, last.redirect = bool(failure), None, None
        # A refused connection is quick, and would flatter the percentiles.
        latency_ms = None if failure and failure.cause == "connection" else response_time
        recorder.count(failure, latency_ms, (event.get("context") or {}).get("longhaul_retries", 0))
        recorder.set_waiting(gevent.getcurrent(), False)

    def _on_user_error(self, exception: BaseException, **_: Any) -> None:
        last = self._last.pop(gevent.getcurrent(), LastRequest())
        # A task that raises because its request failed is one failure, not two.
        if not last.failed:
            recorder.count(Failure("exception", describe(exception)), last.unreported_ms)

    def _note_hosts(self, **_: Any) -> None:
        for user_class in self._environment.user_classes:
            host = user_class.host
            if host and not is_http(user_class) and not str(host).startswith(("http:", "https:")):
                self._own_hosts.setdefault(user_class, host)

    def _spawn_users(self, spawn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        # Locust has just given every class the step's url.
        for user_class, host in self._own_hosts.items():
            user_class.host = host
        return spawn(*args, **kwargs)

    def _start_user(self, start: Callable[..., Any], user: Any, *args: Any) -> Any:
        greenlet = start(user, *args)
        self._wanted.add(greenlet)
        if JOB["locustfile"] and not is_http(type(user)):
            self._opaque.add(greenlet)
        recorder.count_user("started")
        greenlet.link(self._on_user_end)
        return greenlet

    def _stop_user(self, stop: Callable[..., Any], user: Any, *args: Any, **kwargs: Any) -> Any:
        if gevent.getcurrent() is not user.greenlet:
            self._wanted.discard(user.greenlet)
        return stop(user, *args, **kwargs)

    def _on_user_end(self, greenlet: Any) -> None:
        self._opaque.discard(greenlet)
        recorder.give_up(greenlet)
        if greenlet not in self._wanted:
            return
        self._wanted.remove(greenlet)
        if greenlet.exception:
            recorder.count_user("died", describe(greenlet.exception))
        elif recorder.is_open(time.time()):
            recorder.count_user("stopped")
