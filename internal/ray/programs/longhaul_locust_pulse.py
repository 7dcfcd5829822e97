"""A real thread, which tells a frozen process from a locustfile that blocks gevent's loop."""

import os
import sys
import time
import traceback

import gevent.monkey
from longhaul_locust_job import EXIT_LOCUSTFILE, JOB, own_place

FROZEN_AFTER_S = 1.0
# After a minute of silence longhaul would replace Locust, and blame the machine.
LONGEST_BLOCK_S = min(3 * JOB["request_timeout_s"] + FROZEN_AFTER_S, 45)


class Pulse:
    def __init__(self) -> None:
        self._beat_at = self._thawed_at = time.time()
        # When the loop last ran, while users should be running.
        self.turned_at: float | None = None
        self._main = gevent.monkey.get_original("_thread", "get_ident")()
        gevent.monkey.get_original("_thread", "start_new_thread")(self._beat, ())

    def steady_since(self, wall: float) -> bool:
        return time.time() - self._beat_at <= FROZEN_AFTER_S and self._thawed_at <= wall

    def _beat(self) -> None:
        sleep = gevent.monkey.get_original("time", "sleep")
        while True:
            sleep(0.1)
            now = time.time()
            if now - self._beat_at > FROZEN_AFTER_S:
                self._thawed_at = now
            self._beat_at = now
            if now - max(self.turned_at or now, self._thawed_at) > LONGEST_BLOCK_S:
                self._end_if_at_fault()

    def _end_if_at_fault(self) -> None:
        stack = list(traceback.walk_stack(sys._current_frames()[self._main]))
        if place := own_place(stack):
            reason = f"a call in {place} has kept all users from running for {LONGEST_BLOCK_S:.0f}s"
            os.write(2, f"\n{reason}\n".encode())
            os._exit(EXIT_LOCUSTFILE)
