"""Runs the script of a `job` step, and reports what it writes to $TEST_OUTPUT_JSON.

The duration and the silence are timed here, so they hold while the dashboard or
the worker is away.
"""

from __future__ import annotations

import codecs
import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from longhaul_artifacts import send_artifacts
from longhaul_driver import emit, say
from longhaul_shell import mistake, shell_args

MAX_OUTPUT = 128 * 1024
# How long a write may take.
WRITE_S = 5
# A shutdown signals one process after the other, and may reach the script first.
SHUTDOWN_S = 1
# How a script ends on SIGTERM if it has found nothing wrong. Ray's handler exits with 15.
CLEAN_STOPS = (0, signal.SIGTERM, -signal.SIGTERM, 128 + signal.SIGTERM)


class Reports:
    """When the script has written its output."""

    def __init__(self, began: float) -> None:
        self._began = self.last_at = began
        self._usual_s = 0.0
        self.count = 0

    def add(self, now: float) -> None:
        # The wait for the first includes the start, and so says less about the rhythm.
        self._usual_s = max(self._usual_s, (now - self.last_at) * (3 if self.count else 1))
        self.last_at, self.count = now, self.count + 1

    def patience_s(self, now: float) -> float:
        """Gives the longest pause that is no sign of a hang."""
        return max(self._usual_s, min((now - self._began) / 4, 600), 2)


class Script:
    def __init__(self, command: str, output: Path, env: dict[str, str]) -> None:
        self._output = output
        self._written, self._written_ns = "", 0
        self._open_line = self._log_ended = False
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        env = {"PYTHONUNBUFFERED": "1", **env, "TEST_OUTPUT_JSON": str(output)}
        self.process = subprocess.Popen(
            shell_args(command), env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        self.began = self.heard_at = time.monotonic()
        self.reports = Reports(self.began)
        self.last_words = ""

    def pass_on_log(self, wait_s: float) -> bool:
        """Says whether there was more of it."""
        assert self.process.stdout
        if not select.select([self.process.stdout], [], [], wait_s)[0]:
            return False
        chunk = os.read(self.process.stdout.fileno(), 1 << 16)
        if not chunk:
            self._log_ended = True
            time.sleep(wait_s)
            return False
        # Ray reads a log with universal newlines, so a "\r" would change its length between reads.
        text = self._decoder.decode(chunk).replace("\r\n", "\n").replace("\r", "\n")
        say(text)
        self._open_line, self.heard_at = not text.endswith("\n"), time.monotonic()
        self.last_words = (self.last_words + text)[-4096:]
        return True

    def pass_on_output(self, final: bool = False) -> None:
        text, written_ns = "", 0
        if self._output.exists():
            with self._output.open("rb") as file:
                text = file.read(MAX_OUTPUT + 1).decode(errors="replace")
                written_ns = os.fstat(file.fileno()).st_mtime_ns
        if written_ns != self._written_ns or text != self._written:
            self._written_ns = written_ns
            self.reports.add(time.monotonic())
        if text != self._written:
            self._written, self.heard_at = text, time.monotonic()
        elif not final:
            return
        if self._open_line:
            say("\n")
            self._open_line = False
        emit("output", text=text, now=time.time())

    def wait(self, seconds: float, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            self.pass_on_log(0.05)

    def is_between_writes(self) -> bool:
        self.pass_on_output()
        try:
            json.loads(self._written)
        except (ValueError, RecursionError):
            return not self._output.exists()
        return True

    def is_gone(self) -> bool:
        """What the shell has started may still be writing its last output."""
        return self.process.poll() is not None and self._log_ended


def watch(script: Script, args: dict[str, Any], signals: list[int]) -> str:
    """Gives why the script must be stopped, or "" once it has ended by itself."""
    looked_at = script.began
    while script.process.poll() is None and not signals:
        script.pass_on_log(0.1)
        now = time.monotonic()
        if now - looked_at > 1:
            script.pass_on_output()
            looked_at = now
        if args["duration_s"] and now - script.began > args["duration_s"]:
            script.wait(WRITE_S, lambda: bool(signals) or script.is_between_writes())
            return "duration" if script.process.poll() is None else ""
        if args["stall_timeout_s"] and now - script.heard_at > args["stall_timeout_s"]:
            return "stalled"
    return "stopped" if signals else ""


def terminate_group() -> None:
    handler = signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.killpg(0, signal.SIGTERM)
    signal.signal(signal.SIGTERM, handler)


def failure(reason: str, quote_log: bool = False) -> dict[str, Any]:
    return {"code": 40, "reason": reason, "quote_log": quote_log}


def describe(code: int) -> str:
    return f"was killed by signal {-code}" if code < 0 else f"exited with {code}"


def stop(script: Script, args: dict[str, Any], signals: list[int]) -> dict[str, Any]:
    """Ends the script, and says what keeps it from passing."""
    now, reports = time.monotonic(), script.reports
    count, overdue_s, patience_s = reports.count, now - reports.last_at, reports.patience_s(now)
    silent = now - script.heard_at > patience_s
    if not args["kill"]:
        # Ray signals every process of a job, and a second signal would cut a last check short.
        if signal.SIGTERM not in signals:
            terminate_group()
        script.wait(args["grace_s"], script.is_gone)
        script.pass_on_output()
        code = script.process.poll()
        if code is None:
            return failure(f"the job did not end within {args['grace_s']:g} s of SIGTERM")
        if code not in CLEAN_STOPS:
            return failure(f"on SIGTERM, the job {describe(code)}", quote_log=True)
    # A script that keeps printing may save its figures for the end.
    stale = count and overdue_s > patience_s and (silent or reports.count == count)
    if stale and not args["stall_timeout_s"]:
        return failure(
            f"the job seems to have hung: it wrote no output in its last {overdue_s:.0f} s. "
            "If such a pause is right, give the step a stall_timeout"
        )
    return {}


def judge_own_end(script: Script, args: dict[str, Any], ran_s: float) -> dict[str, Any]:
    code = script.process.returncode
    if complaint := mistake(code, script.last_words):
        return {"mistake": complaint}
    if code:
        return failure(f"the job {describe(code)}", quote_log=True)
    if ran_s < 0.9 * args["duration_s"]:
        return {"note": f"it ended by itself after {ran_s:.0f}s of its {args['duration']}"}
    return {}


def environment(site: Path, ray_temp: Path) -> dict[str, str]:
    """Keeps a Ray that the script starts apart from this one, and from reporting its usage."""
    (ray_temp / "ray").mkdir(parents=True, exist_ok=True)
    (ray_temp / "ray" / "ray_current_cluster").write_text(os.environ["RAY_ADDRESS"])
    return {
        "RAY_OVERRIDE_JOB_RUNTIME_ENV": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
        **os.environ,
        "RAY_TMPDIR": str(ray_temp),
        "LONGHAUL_GCS_PORT": os.environ["RAY_ADDRESS"].rpartition(":")[2],
        "PYTHONPATH": os.pathsep.join(
            filter(None, [os.environ.get("PYTHONPATH"), str(site.parent)])
        ),
    }


def quote_own_ray(ray_temp: Path) -> None:
    """Its logs are in no other place."""
    for name in ("gcs_server.out", "gcs_server.err", "raylet.out", "raylet.err"):
        with (
            contextlib.suppress(OSError),
            (ray_temp / "ray/session_latest/logs" / name).open("rb") as log,
        ):
            log.seek(max(log.seek(0, os.SEEK_END) - 16_384, 0))
            say(f"==> the end of {name} of the script's own Ray <==\n")
            say(log.read().decode(errors="replace").replace("\r", "") + "\n")


def main(args: dict[str, Any]) -> None:
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda received, _: signals.append(received))
    # The path of a socket below it must be short.
    ray_temp = Path(os.environ.get("RAY_TMPDIR", "/tmp"), f"j{os.getpid():x}")
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder, "sitecustomize.py")
        site.write_text(args["site"])
        script = Script(args["run"], Path(folder) / "output.json", environment(site, ray_temp))
        cause = watch(script, args, signals)
        if cause:
            end = stop(script, args, signals)
        else:
            ran_s = time.monotonic() - script.began
            script.wait(SHUTDOWN_S, lambda: False)
            end = judge_own_end(script, args, ran_s)
        deadline = time.monotonic() + 0.5  # What it left in the background may print for ever.
        while script.pass_on_log(0) and time.monotonic() < deadline:
            pass
        if cause and args["kill"]:
            script.wait(WRITE_S, script.is_between_writes)
        script.pass_on_output(final=True)
        send_artifacts(args["artifacts"], site.stat().st_mtime_ns)
    if (cause == "stalled" or "code" in end) and (ray_temp / "ray/session_latest").exists():
        quote_own_ray(ray_temp)
        say(script.last_words)  # The reason quotes the end of the log.
    shutil.rmtree(ray_temp, ignore_errors=True)
    if cause == "stalled":
        end = failure(f"the job was silent for the stall_timeout of {args['stall_timeout']}")
    emit("end", stopped=bool(signals), cut=bool(cause), **end)
    if cause and not script.is_gone():
        os.killpg(0, signal.SIGKILL)
    if "code" in end or "mistake" in end:
        raise SystemExit(1)
