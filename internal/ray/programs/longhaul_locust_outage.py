"""Follows outages from second to second, as the built-in generator's recorder does."""

from collections import Counter

from longhaul_locust_recorder import SEND_TICKS, TICKS, Second

SHORTEST_OUTAGE_MS = 1000
TICK_MS = 1000 // TICKS


class Outage:
    """Times the wait for a good reply. Think time is part of it only between two failures."""

    def __init__(self) -> None:
        self._wait_ms = 0
        self._failing = False
        self._idle_ms = 0

    def of(self, second: Second) -> dict[str, int]:
        longest, total = 0, 0
        for tick in range(TICKS):
            before = self._wait_ms
            if second.good >> tick & 1:
                self._wait_ms, self._idle_ms, self._failing = 0, 0, False
            elif second.failed >> tick & 1:
                self._wait_ms += self._idle_ms + TICK_MS
                self._idle_ms, self._failing = 0, True
            elif second.waiting >> tick & 1:
                self._wait_ms += TICK_MS
            elif self._failing:
                self._idle_ms += TICK_MS
            else:
                self._wait_ms = 0
            longest = max(longest, self._wait_ms)
            if self._wait_ms > SHORTEST_OUTAGE_MS:
                total += self._wait_ms - (before if before > SHORTEST_OUTAGE_MS else 0)
        return {"outage_ms": longest, "outage_total_ms": total, "waiting_ms": self._wait_ms}


class Trailing:
    """Counts the failed requests that were sent after every good one."""

    def __init__(self) -> None:
        self._good_sent = -1
        self._sent: Counter[int] = Counter()

    def of(self, second: Second) -> dict[str, int]:
        self._good_sent = max(self._good_sent, second.good_sent)
        self._sent.update({int(tick): count for tick, count in second.failures_sent.items()})
        self._sent = Counter({tick: n for tick, n in self._sent.items() if tick > self._good_sent})
        if not self._sent:
            return {}
        first, last, count = min(self._sent), max(self._sent), sum(self._sent.values())
        if len(self._sent) > SEND_TICKS:  # A long outage must not fill the memory.
            self._sent = Counter({first: count - 1, last: 1})
        return {"trailing_failures": count, "failing_since_ms": first * 1000 // SEND_TICKS}
