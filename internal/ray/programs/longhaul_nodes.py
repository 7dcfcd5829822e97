"""Runs one of longhaul's own helpers on each of several nodes, all starting together.

The helper is the load generator or the warm-up. What it prints goes to the job's
log behind its node's id. SIGTERM asks a generator to finish.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import ray
from longhaul_driver import emit, fail, say
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

PLACE_WITHIN_S = 120
START_IN_S = 3
# A worker of Ray 2.54 now and then crashes as it starts (Ray's pull request 61281).
MOST_STARTS = 3


class Sender:
    """An actor. It may use nothing of longhaul's other modules, which only the driver has."""

    def prepare(self, binary: str, size: int, tool: str, body: str, body_size: int) -> str:
        """Gives what is wrong with this node, if anything."""
        self._folder = Path(tempfile.mkdtemp(prefix="longhaul-"))
        self._binary = binary if os.path.isabs(binary) else self._copy(binary, size, binary)
        if body:
            self._copy(body, body_size, "request-body")
        if tool and not shutil.which(tool):
            return f"{tool} is not on its PATH"
        try:
            subprocess.run([self._binary, "__generate_in_pod", "/"], capture_output=True)
        except OSError as error:
            return (
                f"longhaul's binary does not run there ({error}): give the step a binary that does"
            )
        return ""

    def _copy(self, path: str, size: int, name: str) -> str:
        """Takes a file out of the job's package, which keeps no modes, unless its path is whole.

        Nodes that share a machine each unpack that afresh, into the same folder.
        """
        package = os.environ.get("PYTHONPATH", "").split(os.pathsep)[0]
        packed, copy = Path(package, path), self._folder / name
        for _ in range(PLACE_WITHIN_S):
            with contextlib.suppress(FileNotFoundError):
                if shutil.copyfile(packed, copy).stat().st_size == size:
                    break
            time.sleep(0.5)
        copy.chmod(0o700)
        return str(copy)

    def start(self, helper: str, files: dict[str, str]) -> None:
        for name, text in files.items():
            self.write(name, text)
        with (self._folder / "printed").open("wb") as printed:
            # It ends when this pipe closes, so it cannot outlive the actor.
            self._process = subprocess.Popen(
                [self._binary, helper, str(self._folder)],
                env={**os.environ, "LONGHAUL_END_WITH_STDIN": "1"},
                stdin=subprocess.PIPE,
                stdout=printed,
                stderr=printed,
            )
        self._printed = (self._folder / "printed").open("rb")
        self._partial = b""

    def write(self, name: str, text: str) -> None:
        (self._folder / "partial").write_text(text)
        (self._folder / "partial").replace(self._folder / name)

    def read(self) -> tuple[list[str], int | None, str]:
        """Gives the new lines and, once the helper has ended, its exit code and outcome."""
        code, outcome = self._process.poll(), self._folder / "outcome.json"
        *lines, self._partial = (self._partial + self._printed.read()).split(b"\n")
        text = outcome.read_text() if code is not None and outcome.exists() else "{}"
        return [line.decode(errors="replace") for line in lines], code, text

    def tidy(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)


def rfc3339(at: float) -> str:
    return datetime.fromtimestamp(at, timezone.utc).isoformat()


def has_died(reply: Any) -> bool:
    try:
        ray.get(reply)
    except ray.exceptions.RayError as error:
        return isinstance(error, ray.exceptions.RayActorError)
    return False


class Fleet:
    def __init__(self, args: dict[str, Any]) -> None:
        self._args = args
        self._names = {node["id"]: node["name"] for node in args["nodes"]}
        self._sender_class: Any = ray.remote(num_cpus=args["reserve_cpus"])(Sender)
        self.senders = {node: self._new_sender(node) for node in self._names}

    def _new_sender(self, node: str) -> Any:
        there = NodeAffinitySchedulingStrategy(node, soft=False)
        return self._sender_class.options(scheduling_strategy=there).remote()

    def _get(self, node: str, reply: Any) -> Any:
        """Gives None if the node is lost. Only longhaul knows whether it has killed that itself."""
        try:
            return ray.get(reply, timeout=PLACE_WITHIN_S)
        except ray.exceptions.RayError as error:
            if not self._args["report_losses"]:
                fail(f"{self._names[node]} did not report: {error}")
            say(f"longhaul-lost {node} {' '.join(str(error).split())}\n")
            del self.senders[node]
            return None

    def prepare(self) -> None:
        """Replaces a sender that dies, since nothing has been measured yet."""
        needs = [self._args[name] for name in ("binary", "size", "tool", "body", "body_size")]
        unprepared = list(self.senders)
        for starts_left in reversed(range(MOST_STARTS)):
            replies = {node: self.senders[node].prepare.remote(*needs) for node in unprepared}
            pending, unprepared = list(replies.values()), []
            late = ray.wait(pending, num_returns=len(pending), timeout=PLACE_WITHIN_S)[1]
            for node, reply in replies.items():
                if reply in late:
                    self._fail_late(node)
                if starts_left and has_died(reply):
                    say(f"the sender on {self._names[node]} died as it started, and is replaced\n")
                    self.senders[node] = self._new_sender(node)
                    unprepared.append(node)
                elif problem := self._get(node, reply):
                    fail(f"{self._names[node]} cannot send the load: {problem}", 14)
            if not unprepared:
                return

    def _fail_late(self, node: str) -> None:
        free = ray._private.state.available_resources_per_node().get(node, {}).get("CPU", 0)
        name, wanted = self._names[node], self._args["reserve_cpus"]
        if free < wanted:
            fail(f"{name} has {free:g} CPUs free, and {wanted:g} are to be reserved", 33)
        fail(f"{name} did not start an actor within {PLACE_WITHIN_S} s")

    def run(self, asked_to_finish: list[bool]) -> None:
        args = self._args
        job = json.dumps(args["job"] | {"start": rfc3339(time.time() + START_IN_S)})
        for sender in self.senders.values():
            sender.start.remote(args["helper"], {args["job_file"]: job})
        running, finishing = dict(self.senders), False
        while running:
            time.sleep(0.2 if finishing else 0.5)
            if asked_to_finish and not finishing:
                finishing = True
                request = json.dumps({"at": rfc3339(time.time()), "grace": args["grace_ns"]})
                for sender in running.values():
                    sender.write.remote("finish.json", request)
            for node, reply in {n: s.read.remote() for n, s in running.items()}.items():
                if not (report := self._get(node, reply)):
                    del running[node]
                    continue
                lines, code, outcome = report
                say("".join(f"longhaul-node {node} {line}\n" for line in lines))
                if code:
                    last = lines[-1] if lines else ""
                    fail(f"the sender on {self._names[node]} exited with {code}: {last}", 14)
                if failure := json.loads(outcome).get("failure"):
                    fail(f"on {self._names[node]}, {failure}")
                if code is not None:
                    del running[node]


def main(args: dict[str, Any]) -> None:
    ray.init(log_to_driver=False)
    fleet = Fleet(args)
    try:
        fleet.prepare()
        asked_to_finish: list[bool] = []
        signal.signal(signal.SIGTERM, lambda *_: asked_to_finish.append(True))
        fleet.run(asked_to_finish)
    finally:
        if replies := [sender.tidy.remote() for sender in fleet.senders.values()]:
            ray.wait(replies, num_returns=len(replies), timeout=2)
    emit("end")
