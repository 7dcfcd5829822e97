"""Opens and closes the window in Locust's master or only process, and prints the samples."""

import contextlib
import json
import math
import os
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import gevent
import gevent.event
import locust.stats
from longhaul_locust_faults import Faults
from longhaul_locust_job import JOB, describe, exit_code_fault
from longhaul_locust_outage import Outage, Trailing
from longhaul_locust_recorder import DRAIN, Second

FINISH = Path(os.environ["LONGHAUL_FINISH"])
HISTORY = Path(os.environ["LONGHAUL_CSV"] + "_stats_history.csv")
# In a pod, this keeps the samples that a rotation takes from the log.
JOURNAL = os.environ.get("LONGHAUL_JOURNAL")

# Up to this share of the users may stop themselves, as one does that only sets things up,
# or be left without a reply.
MOST_USERS_LOST = 0.1
# A load that is finished sooner than this may just not have got to its first request.
FIRST_REQUEST_S = 10


class Conductor:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._runner: Any = None
        self._seconds: dict[int, Second] = {}
        self._reports: Counter[int] = Counter()
        self._senders = 1
        self._window: dict[str, float] = {}
        self._outage = Outage()
        self._trailing = Trailing()
        self._users: Counter[str] = Counter()
        self._requests = 0
        self._window_is_empty = True
        self._shape_ended = False
        self._stopping: Any = None
        self._drained = False
        self._over = gevent.event.Event()
        self._lines = 0
        self._printed_to = 0
        self._history_offset = 0

    def attach(self, runner: Any) -> None:
        self._runner = runner
        quit_now = runner.quit

        def quit_when_over() -> None:
            # Locust quits as soon as its shape is stopped, before the last replies are in.
            if self._stopping is not None:
                self._over.wait()
            quit_now()

        runner.quit = quit_when_over
        if shape := runner.environment.shape_class:
            self._follow(shape)

    def _follow(self, shape: Any) -> None:
        """Has the shape's end close the window, and a replaced Locust go on where it was."""
        tick: Callable[[], Any] = shape.tick
        run_time: Callable[[], float] = shape.get_run_time
        missed = time.time() - JOB["start"] if JOB["start"] else 0

        def next_stage() -> Any:
            stage = None
            try:
                stage = None if self._shape_ended else tick()
            except Exception as error:
                self.fail(f"the locustfile's shape raised {describe(error)}")
            self._shape_ended = stage is None
            return stage or self._runner.shape_last_tick or (0, 1)

        shape.tick, shape.get_run_time = next_stage, lambda: run_time() + missed

    def begin(self) -> None:
        if self._window:
            return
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
        while not self._drained or self._stopping is None:
            gevent.sleep(0.05)
            now = time.time() - window["start"]
            request = FINISH.read_text() if FINISH.exists() else ""
            grace = json.loads(request)["grace"] / 1e9 if request else math.inf
            # The window ends on a whole second that every worker will hear of in time.
            early = math.ceil(now + 0.5) if request or self._shape_ended else math.inf
            if early < window["end"] or grace < window["grace"]:
                window.update(end=min(early, window["end"]), grace=min(grace, window["grace"]))
                self._runner.send_message("longhaul_close", window)
            if now >= window["end"] and self._stopping is None:
                self._faults.expect_stop()
                self._runner.send_message("longhaul_stop")
                self._stopping = gevent.spawn(self._runner.stop)
        self._await_history()
        self._stopping.join(timeout=5)  # The locustfile's test_stop listeners run in it.
        self._over.set()
        self._runner.quit()

    def _await_history(self) -> None:
        """Gives Locust's own history the last requests, which it would leave unwritten."""
        deadline = time.time() + 3
        while self._runner.stats.total.num_requests < self._requests and time.time() < deadline:
            gevent.sleep(0.05)
        gevent.sleep(locust.stats.CSV_STATS_INTERVAL_SEC + 0.2)

    def end(self) -> None:
        """Prints the last sample, if the window has closed and all is counted."""
        if not self._over.is_set():
            return
        fault = exit_code_fault(self._runner.environment) or self._faults.uncaught()
        end_ms = int(self._window["end"] * 1000)
        self._print({"kind": "end", "from": end_ms, "to": end_ms, "fatal": fault or self._idle()})

    def _idle(self) -> str:
        length = self._window["end"] - JOB["skip_s"]
        had_time = length >= FIRST_REQUEST_S or self._window["end"] == JOB["duration_s"]
        whole = JOB["locustfile"] and not self._window["from"]
        if whole and self._window_is_empty and (had_time or self._shape_ended):
            return "the locustfile reported no request within the window"
        return ""

    def fail(self, fault: str) -> None:
        at = self._printed_to
        self._print({"kind": "second", "from": at, "to": at, "fatal": fault})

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
        # Locust knows nothing of the requests that raised or hung.
        unknown = second.errors.get("exception", 0) + second.users["hung"]
        self._requests += second.counts["requests"] - unknown
        if number == DRAIN or number >= JOB["skip_s"]:
            self._window_is_empty &= not (second.counts["requests"] or second.frozen)
        sample: dict[str, Any] = {
            "kind": "second",
            **second.counts,
            "errors": second.errors,
            "examples": second.examples,
            "last_error": second.last_error,
            **self._trailing.of(second),
            "latency_us": second.latency_us,
            "fatal": self._lost_users(second),
        }
        end = self._window["end"]
        if number == DRAIN:
            return sample | {"from": int(end * 1000), "to": int(end * 1000), "drain": True}
        sample |= {"to": (number + 1) * 1000, "final": number + 1 == end}
        if second.frozen:
            return sample | {"from": sample["to"]}
        sample["from"] = int(max(number, self._window["from"]) * 1000)
        return sample | self._outage.of(second)

    def _lost_users(self, second: Second) -> str:
        self._users.update(second.users)
        users = max(self._users["started"], self._runner.target_user_count)
        stopped, hung = self._users["stopped"], self._users["hung"]
        if second.death:
            return f"{self._users['died']} of {users} Locust users died, with {second.death}"
        if stopped > max(MOST_USERS_LOST * users, 1) or stopped == users > 0:
            return f"{stopped} of {users} Locust users stopped themselves before the window ended"
        if hung > MOST_USERS_LOST * users:
            waited = "had waited longer than the request_timeout for a reply that never came"
            return f"{hung} of {users} Locust users {waited}"
        return ""

    def _print(self, sample: dict[str, Any]) -> None:
        rows = b""
        if HISTORY.exists():
            with HISTORY.open("rb") as history:
                history.seek(self._history_offset)
                rows = history.read()
        rows = rows[: rows.rfind(b"\n") + 1]
        self._history_offset += len(rows)
        self._lines += 1
        self._printed_to = sample.get("to", sample["from"])
        sample |= {"line": self._lines, "history": rows.decode(errors="replace")}
        line = "longhaul-sample " + json.dumps(sample)
        if JOURNAL:
            with contextlib.suppress(OSError), open(JOURNAL, "a") as journal:
                print(line, file=journal)
        # The line break ends what a locustfile's own print may have left open.
        print("\n" + line, flush=True)
