"""What longhaul's Ray jobs share. Each is a module with a function main(args).

A job tells longhaul what happens through lines in its log, the one thing that
Ray's REST API returns of it.
"""

import json
import sys
import threading
from typing import Any, NoReturn

_printing = threading.Lock()


def say(text: str) -> None:
    with _printing:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()


def emit(kind: str, **fields: Any) -> None:
    """Longhaul keeps the latest event of each kind."""
    say(f"longhaul-event {kind} {json.dumps(fields)}\n")


def fail(reason: str, code: int = 40) -> NoReturn:
    """Ends the job with one of longhaul's exit codes."""
    emit("end", code=code, reason=reason)
    sys.exit(1)
