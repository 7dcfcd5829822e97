"""Makes Locust a generator of longhaul's. It is loaded ahead of the locustfile.

Locust's history has no retries, no latencies that can be merged, and seconds that
are off by its reporting interval. So each process that runs users counts its
requests by the second (the recorder), and the master prints a sample for each second
that all of them have reported (the conductor). This file connects them to Locust.
"""

from collections.abc import Callable
from typing import Any

import locust.runners
import locust.stats
from locust import events
from longhaul_locust_conductor import Conductor
from longhaul_locust_faults import Faults
from longhaul_locust_recorder import recorder
from longhaul_locust_watch import Watch

locust.stats.CSV_STATS_FLUSH_INTERVAL_SEC = 0
locust.runners.WORKER_REPORT_INTERVAL = 1.0
# By default a master stops the test when its workers have been silent for 3 s.
locust.runners.HEARTBEAT_LIVENESS = 120

faults = Faults()
conductor = Conductor(faults)


def on_init(environment: Any, **_: Any) -> None:
    runner = environment.runner

    def on(name: str, act: Callable[[Any], None]) -> None:
        runner.register_message(name, lambda msg, **_: act(msg.data))

    faults.attach(environment)
    if not isinstance(runner, locust.runners.MasterRunner):
        watch = Watch(environment)
        on("longhaul_begin", lambda window: recorder.begin(runner, window, watch.look))
        on("longhaul_close", lambda window: recorder.close(runner, window))
        on("longhaul_stop", lambda _: faults.expect_stop())
    if not isinstance(runner, locust.runners.WorkerRunner):
        conductor.attach(runner)
        on("longhaul_second", conductor.take)
        on("longhaul_fault", conductor.fail)
        environment.events.test_start.add_listener(lambda **_: conductor.begin())


def on_quitting(environment: Any, **_: Any) -> None:
    """Runs after the locustfile's own listeners, which Locust calls in reverse."""
    conductor.end()
    environment.process_exit_code = 0


events.init.add_listener(on_init)
events.quitting.add_listener(on_quitting)
