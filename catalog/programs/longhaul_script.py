"""Runs the script of a `job` step, and reports what it writes to $TEST_OUTPUT_JSON.

The duration and the silence are timed here, so they hold while the dashboard or
the worker is away.
"""

import codecs
import os
import select
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from longhaul_driver import emit, fail, say

MAX_OUTPUT = 128 * 1024
# Ray kills a job 3 s after it asked it to stop.
GRACE_S = 2.0


class Script:
    def __init__(self, command: str, output: Path) -> None:
        self._output = output
        self._written = ""
        self._open_line = False
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        env = {"PYTHONUNBUFFERED": "1", **os.environ, "TEST_OUTPUT_JSON": str(output)}
        self.process = subprocess.Popen(
            command, shell=True, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.heard_at = time.monotonic()

    def pass_on_log(self, wait_s: float) -> bool:
        """Says whether there was more of it."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], wait_s)[0]:
            return False
        chunk = os.read(self.process.stdout.fileno(), 1 << 16)
        if not chunk:
            time.sleep(wait_s)
            return False
        # Ray reads a log with universal newlines, so a "\r" would change its length between reads.
        text = self._decoder.decode(chunk).replace("\r\n", "\n").replace("\r", "\n")
        say(text)
        self._open_line, self.heard_at = not text.endswith("\n"), time.monotonic()
        return True

    def pass_on_output(self, final: bool = False) -> None:
        text = ""
        if self._output.exists():
            with self._output.open("rb") as file:
                text = file.read(MAX_OUTPUT + 1).decode(errors="replace")
        if text != self._written:
            self._written, self.heard_at = text, time.monotonic()
        elif not final:
            return
        self.end_line()
        emit("output", text=text, now=time.time())

    def end_line(self) -> None:
        if self._open_line:
            say("\n")
            self._open_line = False

    def stop(self) -> None:
        self.pass_on_output()  # The signal may catch it in the middle of the next write.
        os.killpg(0, signal.SIGTERM)
        deadline = time.monotonic() + GRACE_S
        while self.process.poll() is None and time.monotonic() < deadline:
            self.pass_on_log(0.05)


def watch(script: Script, args: dict[str, Any], asked_to_stop: list[bool]) -> str:
    """Gives why the script must be stopped, or "" once it has ended by itself."""
    began = looked_at = time.monotonic()
    while script.process.poll() is None:
        script.pass_on_log(0.1)
        now = time.monotonic()
        if now - looked_at > 1:
            script.pass_on_output()
            looked_at = now
        if asked_to_stop:
            return "stopped"
        if args["duration_s"] and now - began > args["duration_s"]:
            return "duration"
        if args["stall_timeout_s"] and now - script.heard_at > args["stall_timeout_s"]:
            return "stalled"
    return "stopped" if asked_to_stop else ""


def main(args: dict[str, Any]) -> None:
    asked_to_stop: list[bool] = []
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: asked_to_stop.append(True))
    with tempfile.TemporaryDirectory() as folder:
        script = Script(args["run"], Path(folder) / "output.json")
        cause = watch(script, args, asked_to_stop)
        if cause:
            script.stop()
        deadline = time.monotonic() + 0.5  # What it left in the background may print for ever.
        while script.pass_on_log(0) and time.monotonic() < deadline:
            pass
        script.pass_on_output(final=True)
    if cause == "stalled":
        fail(f"the job was silent for the stall_timeout of {args['stall_timeout']}")
    code = script.process.returncode
    if not cause and code:
        end = f"was killed by signal {-code}" if code < 0 else f"exited with {code}"
        emit("end", code=40, reason=f"the job {end}", quote_log=True)
        raise SystemExit(1)
    emit("end", stopped=cause == "stopped", cut=bool(cause))
    if script.process.poll() is None:
        os.killpg(0, signal.SIGKILL)
