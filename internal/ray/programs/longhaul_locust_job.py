"""What the parts of longhaul's Locust plugin share: the job, and how a failure is told."""

import json
import os
import traceback
from pathlib import Path
from types import FrameType
from typing import Any

JOB: dict[str, Any] = json.loads(Path(os.environ["LONGHAUL_JOB"]).read_text())
GOOD_STATUSES = frozenset(JOB["good_statuses"])
LONGEST_TEXT = 200
# Tells longhaul that the locustfile ended the process. The reason is the last thing printed.
EXIT_LOCUSTFILE = 40


class Failure(Exception):
    """Why a request failed, with the cause under which longhaul counts it."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


def clip(text: str, longest: int = LONGEST_TEXT) -> str:
    """Marks a cut, by which longhaul knows to mask what is left there of a secret."""
    return text if len(text) <= longest else text[:longest] + "…"


def own_place(stack: list[tuple[FrameType, int]]) -> str:
    """Gives the first file and line that belong to the locustfile or its folder, if any do."""
    for frame, line in stack:
        file = os.path.relpath(frame.f_code.co_filename)
        if not file.startswith(("..", "<", "longhaul_locust")) and os.path.exists(file):
            return f"{file}:{line}"
    return ""


def describe(error: object) -> str:
    """Gives an exception on one line, with the last place in the locustfile's folder."""
    text = clip(" ".join(str(error).split()))
    if not isinstance(error, BaseException):
        return text
    text = f"{type(error).__name__}: {text}".removesuffix(": ")
    place = own_place(list(traceback.walk_tb(error.__traceback__))[::-1])
    return f"{text} ({place})" if place else text


def exit_code_fault(environment: Any) -> str:
    code = environment.process_exit_code
    return f"the locustfile set process_exit_code to {code}" if code else ""
