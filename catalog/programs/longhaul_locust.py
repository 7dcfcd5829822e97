"""Makes Locust a generator of longhaul's. It is loaded as a second locustfile.

Locust's history has no retries, no latencies that can be merged, and seconds that
are off by its reporting interval. So each process that runs users counts its
requests by the second, and the master prints a sample for each second that all of
them have reported. It ends Locust when the window has closed.
"""

import json
import math
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import gevent
import locust.runners
import locust.stats
from locust import events
from locust.clients import HttpSession
from locust.contrib.fasthttp import FastHttpSession

JOB: dict[str, Any] = json.loads(Path(os.environ["LONGHAUL_JOB"]).read_text())
FINISH = Path(os.environ["LONGHAUL_FINISH"])
HISTORY = Path(os.environ["LONGHAUL_CSV"] + "_stats_history.csv")

TICKS = 100  # Outages are timed in hundredths of a second.
FROZEN_AFTER_S = 1.0
SHORTEST_OUTAGE_MS = 1000
DRAIN = -1  # Stands for the time after the window, in place of a second's number.

locust.stats.CSV_STATS_FLUSH_INTERVAL_SEC = 0
locust.runners.WORKER_REPORT_INTERVAL = 1.0
# By default a master stops the test when its workers have been silent for 3 s.
locust.runners.HEARTBEAT_LIVENESS = 120


class Failure(Exception):
    """Why a request failed, with the cause under which longhaul counts it."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


def cause_of(exception: BaseException, response: Any) -> str:
    if isinstance(exception, Failure):
        return exception.cause
    status = getattr(response, "status_code", 0) or 0
    if status >= 400:
        return f"status {status}"
    if any(word in repr(exception).lower() for word in ("timeout", "timed out")):
        return "timeout"
    return "body" if status else "connection"


@dataclass
class Second:
    """The requests that ended in a second."""

    counts: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    latency_us: Counter[str] = field(default_factory=Counter)
    last_error: str = ""
    # A bit for each tick with a good reply, and for each in which one was awaited.
    good: int = 0
    waiting: int = 0
    # A process or its users were not running, so the second's time is unmeasured.
    frozen: bool = False

    def add(self, other: dict[str, Any]) -> None:
        self.counts.update(other["counts"])
        self.errors.update(other["errors"])
        self.latency_us.update(other["latency_us"])
        self.last_error = other["last_error"] or self.last_error
        self.good |= other["good"]
        self.waiting |= other["waiting"]
        self.frozen |= other["frozen"]


class Recorder:
    """Counts the requests of one process. Times are seconds since the load's start."""

    def __init__(self) -> None:
        self.start = math.inf
        self.end = math.inf
        self.give_up_at = math.inf
        self._seconds: dict[int, Second] = {}
        self._now = 0.0
        self._thawed_at = 0.0
        self._in_flight = 0
        self._waiting = False

    def is_open(self, wall: float) -> bool:
        return wall - self.start < self.end

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        self._advance()
        self._in_flight += 1
        self._waiting = True
        try:
            yield
        finally:
            self._in_flight -= 1

    def on_request(self, response_time: float | None, exception: Any = None, **event: Any) -> None:
        if self.start == math.inf:
            return
        second = self._advance()
        cause = cause_of(exception, event.get("response")) if exception else ""
        # How long a request took across a freeze of this process says nothing of the service.
        timed = self._now - (response_time or 0) / 1000 >= self._thawed_at or not self._thawed_at
        if cause == "timeout" and not timed:
            return
        retries = (event.get("context") or {}).get("longhaul_retries", 0)
        second.counts.update(
            requests=1,
            failures=int(bool(cause)),
            retries=retries,
            first_try_failures=int(bool(cause or retries)),
        )
        # A refused connection is quick, and would flatter the percentiles.
        if timed and response_time is not None and cause != "connection":
            second.latency_us[str(int(float(f"{response_time * 1000:.3g}")))] += 1
        if cause:
            second.errors[cause] += 1
            second.last_error = (str(exception) or repr(exception))[:200]
            self._waiting = True
        else:
            second.good |= 1 << int(self._now * TICKS) % TICKS
            self._waiting = self._in_flight > 1

    def _second(self, number: int) -> Second:
        return self._seconds.setdefault(number if number < self.end else DRAIN, Second())

    def _advance(self) -> Second:
        if self.start == math.inf:
            return Second()
        before, self._now = self._now, max(time.time() - self.start, self._now)
        if self._now - before > FROZEN_AFTER_S:
            self._thawed_at = self._now
            for number in range(int(before), int(self._now) + 1):
                self._second(number).frozen = True
        elif self._waiting:
            for tick in range(int(before * TICKS), int(self._now * TICKS)):
                self._second(tick // TICKS).waiting |= 1 << tick % TICKS
        return self._second(int(self._now))

    def begin(self, runner: Any, window: dict[str, float]) -> None:
        self.start, self._now = window["start"], max(time.time() - window["start"], 0)
        self.close(runner, window)
        gevent.spawn(self._report, runner, int(window["from"]))

    def close(self, runner: Any, window: dict[str, float]) -> None:
        self.end, self.give_up_at = window["end"], window["end"] + window["grace"]
        runner.environment.stop_timeout = window["grace"]

    def _report(self, runner: Any, number: int) -> None:
        def send(number: int) -> None:
            second = vars(self._seconds.pop(number, Second()))
            # As text, because Locust's messages hold no number of 100 bits.
            runner.send_message("longhaul_second", json.dumps([number, second]))

        spawned_by = self._now + 1
        while self._now < self.end or (runner.user_count and self._now < self.give_up_at):
            gevent.sleep(0.05)
            second = self._advance()
            # The margin is for a master whose clock ends the window a little earlier.
            second.frozen |= not runner.user_count and spawned_by < self._now < self.end - 0.5
            while number < min(int(self._now), self.end):
                send(number)
                number += 1
        send(DRAIN)


class Conductor:
    """Opens and closes the window, and prints the samples."""

    def __init__(self, runner: Any) -> None:
        self._runner = runner
        self._seconds: dict[int, Second] = {}
        self._reports: Counter[int] = Counter()
        self._lines = 0
        self._history_offset = 0
        self._requests = 0
        self._wait_ms = 0
        self._drained = False
        self._senders = 1
        self._window: dict[str, float] = {}

    def begin(self) -> None:
        now = time.time()
        start = JOB["start"] or now
        end = JOB["duration_s"] or math.inf
        self._senders = getattr(self._runner, "worker_count", 1)
        self._window = {"start": start, "from": min(max(now - start, 0), end), "end": end}
        self._window["grace"] = JOB["drain_s"]
        began = datetime.fromtimestamp(start, timezone.utc).isoformat()
        self._print({"kind": "begin", "start": began, "from": int(self._window["from"] * 1000)})
        self._runner.send_message("longhaul_begin", self._window)
        gevent.spawn(self._conduct)

    def _conduct(self) -> None:
        window = self._window
        while not self._drained:
            gevent.sleep(0.05)
            now = time.time() - window["start"]
            request = FINISH.read_text() if FINISH.exists() else ""
            grace = json.loads(request)["grace"] / 1e9 if request else math.inf
            # The window ends on a whole second that every worker will hear of in time.
            end = min(window["end"], math.ceil(now + 0.5)) if request else window["end"]
            if end < window["end"] or grace < window["grace"]:
                window.update(end=end, grace=min(grace, window["grace"]))
                self._runner.send_message("longhaul_close", window)
            if now >= end and self._runner.state in ("spawning", "running"):
                gevent.spawn(self._runner.stop)
        self._await_history()
        end_ms = int(window["end"] * 1000)
        self._print({"kind": "end", "from": end_ms, "to": end_ms})
        self._runner.environment.process_exit_code = 0
        self._runner.quit()

    def _await_history(self) -> None:
        """Gives Locust's own history the last requests, which it would leave unwritten."""
        deadline = time.time() + 3
        while self._runner.stats.total.num_requests < self._requests and time.time() < deadline:
            gevent.sleep(0.05)
        gevent.sleep(locust.stats.CSV_STATS_INTERVAL_SEC + 0.2)

    def take(self, report: str) -> None:
        number, second = json.loads(report)
        self._seconds.setdefault(number, Second()).add(second)
        self._reports[number] += 1
        # Each worker reports in order, so the seconds are complete in order too.
        if self._reports[number] == self._senders:
            del self._reports[number]
            self._print(self._sample(number, self._seconds.pop(number)))
            self._drained = number == DRAIN

    def _sample(self, number: int, second: Second) -> dict[str, Any]:
        self._requests += second.counts["requests"]
        sample: dict[str, Any] = {"kind": "second", **second.counts, "errors": second.errors}
        sample |= {"latency_us": second.latency_us, "last_error": second.last_error}
        end = self._window["end"]
        if number == DRAIN:
            return sample | {"from": int(end * 1000), "to": int(end * 1000), "drain": True}
        sample |= {"to": (number + 1) * 1000, "final": number + 1 == end}
        if second.frozen:
            return sample | {"from": sample["to"]}
        return (
            sample | {"from": int(max(number, self._window["from"]) * 1000)} | self._waits(second)
        )

    def _waits(self, second: Second) -> dict[str, int]:
        longest, total, tick_ms = 0, 0, 1000 // TICKS
        for tick in range(TICKS):
            if second.good >> tick & 1 or not second.waiting >> tick & 1:
                self._wait_ms = 0
                continue
            self._wait_ms += tick_ms
            longest = max(longest, self._wait_ms)
            if self._wait_ms > SHORTEST_OUTAGE_MS:
                just_became_one = self._wait_ms - tick_ms <= SHORTEST_OUTAGE_MS
                total += self._wait_ms if just_became_one else tick_ms
        return {"outage_ms": longest, "outage_total_ms": total}

    def _print(self, sample: dict[str, Any]) -> None:
        rows = b""
        if HISTORY.exists():
            with HISTORY.open("rb") as history:
                history.seek(self._history_offset)
                rows = history.read()
        rows = rows[: rows.rfind(b"\n") + 1]
        self._history_offset += len(rows)
        self._lines += 1
        sample |= {"line": self._lines, "history": rows.decode(errors="replace")}
        # The line break ends what a locustfile's own print may have left open.
        print("\nlonghaul-sample " + json.dumps(sample), flush=True)


recorder = Recorder()


def track(session: Any) -> None:
    """Shows a request that is never answered, which fires no event, as an outage."""
    send: Callable[..., Any] = session.request

    def tracked(*args: Any, **kwargs: Any) -> Any:
        with recorder.in_flight():
            return send(*args, **kwargs)

    session.request = tracked


def on_init(environment: Any, **_: Any) -> None:
    runner = environment.runner

    def on(name: str, act: Callable[[Any], None]) -> None:
        runner.register_message(name, lambda msg, **_: act(msg.data))

    if not isinstance(runner, locust.runners.MasterRunner):
        track(HttpSession)
        track(FastHttpSession)
        environment.events.request.add_listener(recorder.on_request)
        on("longhaul_begin", lambda window: recorder.begin(runner, window))
        on("longhaul_close", lambda window: recorder.close(runner, window))
    if not isinstance(runner, locust.runners.WorkerRunner):
        conductor = Conductor(runner)
        on("longhaul_second", conductor.take)
        environment.events.test_start.add_listener(lambda **_: conductor.begin())


events.init.add_listener(on_init)
