"""Judges a reply for the built-in Locust user, by the rules of Go's internal/load/reply."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Callable
from http.client import HTTPResponse, IncompleteRead

from longhaul_locust_job import GOOD_STATUSES, JOB, Failure, clip

KEEP_ALIVES = (b"ping", b"heartbeat", b"keepalive", b"keep-alive")
LINE_END = re.compile(rb"\r\n|\r|\n")


def excerpt(body: bytes) -> str:
    return json.dumps(clip(body[:512].decode(errors="replace").strip(), 120), ensure_ascii=False)


def reports_error(data: bytes) -> bool:
    if b'"error"' not in data:
        return False
    try:
        fields = json.loads(data)
        return bool(fields.get("error")) or "error" in (fields.get("type"), fields.get("object"))
    except (ValueError, AttributeError):
        return data.startswith(b'{"error"')


class Stream:
    """Reads server-sent events, and calls deliver for each that has content."""

    def __init__(self, deliver: Callable[[], None]) -> None:
        self._deliver = deliver
        self._partial = self._name = self._data = b""
        self._begun = self._after_cr = self._in_event = self._delivered = False
        self._failure = ""

    def take(self, piece: bytes) -> None:
        text = self._partial + (piece.removeprefix(b"\n") if self._after_cr else piece)
        self._after_cr = piece.endswith(b"\r")
        *lines, self._partial = LINE_END.split(text)
        for line in lines:
            if not self._failure:
                self._take_line(line if self._begun else line.removeprefix(b"\xef\xbb\xbf"))
            self._begun = True

    def _take_line(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        self._in_event |= bool(field)
        if field == b"event":
            self._name = value.strip().lower()
        elif field == b"data":
            self._data += value + b"\n"
        elif not line:
            data = self._data.strip()
            if self._name == b"error" or reports_error(data):
                self._failure = f"the stream has an error event: {excerpt(data)}"
            elif data not in (b"", b"[DONE]") and self._name not in KEEP_ALIVES:
                self._delivered = True
                self._deliver()
            self._in_event, self._name, self._data = False, b"", b""

    def problem(self) -> str:
        if self._failure:
            return self._failure
        if self._in_event or self._partial[:1] not in (b"", b":"):
            rest = excerpt(self._data + self._partial)
            return f"the stream ended in the middle of an event: {rest}"
        return "" if self._delivered else "the stream ended with no event"


def inflate(body: bytes) -> bytes:
    try:
        return zlib.decompress(body)
    except zlib.error:  # Some servers leave out the wrapper that the standard asks for.
        return zlib.decompress(body, -zlib.MAX_WBITS)


def decode(codings: list[str], body: bytes) -> bytes:
    for coding in reversed(codings if body else []):
        if coding not in ("gzip", "x-gzip", "deflate"):
            cannot = "which longhaul cannot decode: accept only gzip or deflate"
            raise Failure("body", f'the body has the Content-Encoding "{coding}", {cannot}')
        try:
            body = inflate(body) if coding == "deflate" else gzip.decompress(body)
        except (OSError, EOFError, zlib.error) as error:
            raise Failure("body", f"the body is not valid {coding}: {error}") from None
    return body


def read(reply: HTTPResponse, stream: Stream | None) -> bytes:
    if not stream:
        return reply.read()
    pieces = []
    while piece := reply.read1(64 << 10):
        stream.take(piece)
        pieces.append(piece)
    if reply.length:  # Unlike read, read1 takes a body that is cut short for a whole one.
        raise IncompleteRead(b"".join(pieces), reply.length)
    reply.close()
    return b"".join(pieces)


def judge(reply: HTTPResponse, deliver: Callable[[], None]) -> Failure | None:
    """Reads the whole reply. A connection that fails raises."""
    status, good = reply.status, reply.status in GOOD_STATUSES
    encoding = (reply.getheader("Content-Encoding") or "").lower().replace(",", " ")
    codings = [coding for coding in encoding.split() if coding != "identity"]
    media = re.split("[;,]", reply.getheader("Content-Type") or "")[0].strip().lower()
    has_content = good and status // 100 == 2 and status != 204 and JOB["method"] != "HEAD"
    stream = Stream(deliver) if has_content and media == "text/event-stream" else None
    body = read(reply, None if codings else stream)

    if not good:
        location = (reply.getheader("Location") or "").encode() if status // 100 == 3 else b""
        shown = f"a redirect to {excerpt(location)}" if location else excerpt(body)
        return Failure(f"status {status}", f"status {status}, {shown}")
    if codings and (stream or JOB["body"] is not None or JOB["contains"]):
        try:
            body = decode(codings, body)
        except Failure as failure:
            return failure
        if stream:
            stream.take(body)
    if stream and stream.problem():
        return Failure("stream", stream.problem())
    if JOB["body"] is not None and body.strip() != (wanted := JOB["body"].encode().strip()):
        return Failure("body", f"the body was {excerpt(body)}, not {excerpt(wanted)}")
    if (wanted := JOB["contains"].encode()) not in body:
        return Failure("body", f"the body {excerpt(body)} does not contain {excerpt(wanted)}")
    return None
