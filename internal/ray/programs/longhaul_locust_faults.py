"""Finds the faults of a locustfile, which fail the test and are never the machine's."""

import atexit
import logging
import os
import signal
import sys
import time
from typing import Any

import gevent
import locust.log
import locust.runners
from longhaul_locust_job import EXIT_LOCUSTFILE, JOB, clip, describe


class LastException(logging.Handler):
    """Keeps the exception that Locust last logged from a listener or one of its greenlets."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if message.startswith("Uncaught exception in event handler"):
            self.text = clip(message.strip().splitlines()[-1])
        elif message.startswith("Unhandled exception in greenlet") and record.exc_info:
            self.text = describe(record.exc_info[1])


class Faults:
    """Sends each fault to the conductor, or before there is one, shows it by the exit code."""

    def __init__(self) -> None:
        self._runner: Any = None
        self._connecting = False
        self._stop_expected = False
        self._last_exception = LastException(logging.ERROR)
        if JOB["locustfile"]:
            atexit.register(self._at_exit)
            self._excuse_connecting()

    def attach(self, environment: Any) -> None:
        self._runner = environment.runner
        # Locust would end the test in good order, which looks like the locustfile's doing.
        gevent.signal_handler(signal.SIGTERM, os._exit, 128 + signal.SIGTERM)
        if JOB["locustfile"]:
            logging.getLogger().addHandler(self._last_exception)
            logging.getLogger("locust").addHandler(self._last_exception)
            environment.events.test_stopping.add_listener(self._on_stopping)
            gevent.spawn(self._await_exception)

    def expect_stop(self) -> None:
        self._stop_expected = True

    def uncaught(self) -> str:
        """Gives the fault of an exception outside the tasks, if there has been one."""
        if not JOB["locustfile"] or not locust.log.unhandled_greenlet_exception:
            return ""
        return f"the locustfile raised an exception outside its tasks: {self._last_exception.text}"

    def _await_exception(self) -> None:
        while not self.uncaught():
            gevent.sleep(0.05)
        self._runner.send_message("longhaul_fault", self.uncaught())

    def _on_stopping(self, environment: Any, **_: Any) -> None:
        if self._stop_expected or self._lost_peer():
            return
        fault = "the locustfile ended the test before the window did"
        if environment.process_exit_code:
            fault += f", with process_exit_code {environment.process_exit_code}"
        self._runner.send_message("longhaul_fault", self.uncaught() or fault)

    def _excuse_connecting(self) -> None:
        connect = locust.runners.WorkerRunner.__init__

        def excused(*args: Any, **kwargs: Any) -> None:
            self._connecting = True
            connect(*args, **kwargs)
            self._connecting = False

        locust.runners.WorkerRunner.__init__ = excused

    def _lost_peer(self) -> bool:
        """Says whether a worker lacks its master, or a master a worker. Locust then stops."""
        if isinstance(self._runner, locust.runners.MasterRunner):
            return bool(self._runner.clients.missing)
        heard_at = getattr(self._runner, "last_heartbeat_timestamp", None) or time.time()
        return self._connecting or time.time() - heard_at > locust.runners.MASTER_HEARTBEAT_TIMEOUT

    def _at_exit(self) -> None:
        if not self._stop_expected and not self._lost_peer():
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(EXIT_LOCUSTFILE)
