"""Counts the requests of one process of Locust by the second, for the conductor."""

from __future__ import annotations

import json
import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import gevent
from longhaul_locust_job import JOB, Failure, exit_code_fault
from longhaul_locust_pulse import FROZEN_AFTER_S, Pulse

TICKS = 100  # Outages are timed in hundredths of a second.
# Sending is timed so finely that a user's next request is always later than its last.
SEND_TICKS = 10_000
DRAIN = -1  # Stands for the time after the window, in place of a second's number.


@dataclass
class Second:
    """The requests that ended in a second, and what became of the users."""

    counts: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    latency_us: Counter[str] = field(default_factory=Counter)
    last_error: str = ""
    # A bit for each tick with a good reply, with a failure, and in which a reply was awaited.
    good: int = 0
    failed: int = 0
    waiting: int = 0
    # When the failed requests were sent, and the latest good one, in SEND_TICKS since the start.
    failures_sent: Counter[str] = field(default_factory=Counter)
    good_sent: int = -1
    # How many users started, died, stopped themselves or hung, and why the last one died.
    users: Counter[str] = field(default_factory=Counter)
    death: str = ""
    # A process was not running, so the second's time is unmeasured.
    frozen: bool = False

    def add(self, other: dict[str, Any]) -> None:
        for name in ("counts", "errors", "examples", "latency_us", "failures_sent", "users"):
            getattr(self, name).update(other[name])
        self.last_error = other["last_error"] or self.last_error
        self.death = other["death"] or self.death
        self.good_sent = max(self.good_sent, other["good_sent"])
        self.good |= other["good"]
        self.failed |= other["failed"]
        self.waiting |= other["waiting"]
        self.frozen |= other["frozen"]


class Recorder:
    """Times are seconds since the load's start."""

    def __init__(self) -> None:
        self.start = math.inf
        self.end = math.inf
        self._give_up_at = math.inf
        self._seconds: dict[int, Second] = {}
        self._now = 0.0
        self._thawed_at = 0.0
        self._pulse = Pulse() if JOB["locustfile"] else None
        # Since when each greenlet has awaited a reply.
        self._in_flight: dict[Any, float] = {}
        self._slowest_good = 0.0

    def is_open(self, wall: float) -> bool:
        return wall - self.start < self.end

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        sender = gevent.getcurrent()
        self.set_waiting(sender, True)
        try:
            yield
        except gevent.GreenletExit:
            self.give_up(sender)
            raise
        finally:
            self.set_waiting(sender, False)

    def set_waiting(self, sender: Any, waiting: bool) -> None:
        if waiting == (sender in self._in_flight):
            return
        self._advance()
        if waiting:
            self._in_flight[sender] = self._now
        else:
            del self._in_flight[sender]

    def give_up(self, sender: Any) -> None:
        """Counts a request that is abandoned as a time-out, if it was overdue by then."""
        second = self._advance()
        waited = self._now - max(self._in_flight.pop(sender, math.inf), self._thawed_at)
        if JOB["locustfile"] and waited > max(JOB["request_timeout_s"], 2 * self._slowest_good):
            second.users["hung"] += 1
            self.count(Failure("timeout", f"no reply after {waited:.0f}s"), waited * 1000)

    def count(self, failure: Failure | None, latency_ms: float | None, retries: int = 0) -> None:
        second = self._advance()
        # How long a request took across a freeze of this process says nothing of the service.
        timed = not self._thawed_at or self._now - (latency_ms or 0) / 1000 >= self._thawed_at
        if failure and failure.cause == "timeout" and not timed:
            return
        second.counts.update(
            requests=1,
            failures=int(bool(failure)),
            retries=retries,
            first_try_failures=int(bool(failure or retries)),
        )
        if timed and latency_ms is not None:
            second.latency_us[str(int(float(f"{latency_ms * 1000:.3g}")))] += 1
        sent = int((self._now - (latency_ms or 0) / 1000) * SEND_TICKS)
        if failure:
            second.errors[failure.cause] += 1
            second.failures_sent[str(sent)] += 1
            second.failed |= 1 << int(self._now * TICKS) % TICKS
            second.last_error = second.examples[failure.cause] = str(failure)
            return
        self.progress()
        second.good_sent = max(second.good_sent, sent)
        self._slowest_good = max(self._slowest_good, (latency_ms or 0) / 1000)

    def progress(self) -> None:
        """Ends an outage: the service has sent a good reply, or an event of a stream."""
        self._advance().good |= 1 << int(self._now * TICKS) % TICKS

    def count_user(self, fate: str, death: str = "") -> None:
        second = self._advance()
        second.users[fate] += 1
        second.death = death or second.death

    def _second(self, number: int) -> Second:
        return self._seconds.setdefault(number if number < self.end else DRAIN, Second())

    def _advance(self) -> Second:
        if self.start == math.inf:
            return Second()
        before, self._now = self._now, max(time.time() - self.start, self._now)
        late = self._now - before > FROZEN_AFTER_S
        if late and not (self._pulse and self._pulse.steady_since(self.start + before)):
            self._thawed_at = self._now
            for number in range(int(before), int(self._now) + 1):
                self._second(number).frozen = True
        elif late or self._in_flight:
            for tick in range(int(before * TICKS), int(self._now * TICKS)):
                self._second(tick // TICKS).waiting |= 1 << tick % TICKS
        return self._second(int(self._now))

    def begin(self, runner: Any, window: dict[str, float], look: Callable[[], None]) -> None:
        """Starts to report, and calls look twenty times a second."""
        self.start, self._now = window["start"], max(time.time() - window["start"], 0)
        self.close(runner, window)
        gevent.spawn(self._report, runner, int(window["from"]), look)

    def close(self, runner: Any, window: dict[str, float]) -> None:
        self.end, self._give_up_at = window["end"], window["end"] + window["grace"]
        runner.environment.stop_timeout = window["grace"]

    def _note_turn(self, wall: float | None) -> None:
        if self._pulse:
            self._pulse.turned_at = wall

    def _report(self, runner: Any, number: int, look: Callable[[], None]) -> None:
        def send(number: int) -> None:
            second = vars(self._seconds.pop(number, Second()))
            # As text, because Locust's messages hold no number of 100 bits.
            runner.send_message("longhaul_second", json.dumps([number, second]))

        self._note_turn(time.time())
        while self._now < self.end or (runner.user_count and self._now < self._give_up_at):
            gevent.sleep(0.05)
            self._note_turn(time.time())
            look()
            self._advance()
            while number < min(int(self._now), self.end):
                send(number)
                number += 1
        self._note_turn(None)
        for sender in list(self._in_flight):
            self.give_up(sender)
        if fault := exit_code_fault(runner.environment):
            runner.send_message("longhaul_fault", fault)
        send(DRAIN)


recorder = Recorder()
