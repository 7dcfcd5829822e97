"""Sends the files that a job's script wrote through the job's log, since Ray serves no others."""

from __future__ import annotations

import base64
import glob
import os
from pathlib import Path
from typing import Any

from longhaul_driver import emit, say

PIECE = 256 * 1024


def find(patterns: list[str], since_ns: int) -> dict[str, Path]:
    found = {}
    for pattern in patterns:
        for match in map(Path, glob.glob(pattern)):
            base = match.parent if os.path.isabs(pattern) else Path()
            for path in [match, *match.rglob("*")]:
                if path.is_file() and not path.is_symlink() and path.stat().st_mtime_ns >= since_ns:
                    found[str(path.relative_to(base))] = path
    return found


def send_artifacts(wanted: dict[str, Any], since_ns: int) -> None:
    room, slots = wanted["bytes"], wanted["files"]
    for name, path in sorted(find(wanted["patterns"] or [], since_ns).items()):
        try:
            content = path.read_bytes() if slots and path.stat().st_size <= room else None
        except OSError:
            content = None
        if content is None:
            say(f"longhaul did not keep {name!r}: it is past the limit, or cannot be read\n")
            continue
        room, slots = room - len(content), slots - 1
        for offset in range(0, len(content) or 1, PIECE):
            data = base64.b64encode(content[offset : offset + PIECE]).decode()
            emit("artifact", name=name, offset=offset, data=data)
