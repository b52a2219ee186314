"""Turns a request's body into events: a bad one is rejected with its index, and its neighbours go through."""

import asyncio
from collections.abc import Mapping

from fastapi import HTTPException, Request
from msgspec import Raw

from serving.schemas import Rejected
from streams.events import Event, InvalidEvent, decode_json, parse_json

MAX_BODY, _SMALL_BODY = 32 * 2**20, 64 * 2**10
MAX_EVENTS = 100_000
MAX_VALUES = 2**21  # counted by commas and brackets, before parsing would make an object of each


def is_large(request: Request) -> bool:
    return int(request.headers.get("content-length", MAX_BODY)) > _SMALL_BODY


async def read_body(request: Request) -> bytes:
    body = bytearray()
    declared = int(request.headers.get("content-length", 0))
    if declared <= MAX_BODY:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_BODY:
                break
    if max(declared, len(body)) > MAX_BODY:
        raise HTTPException(413, f"the body is larger than {MAX_BODY >> 20} MiB; send it in parts")
    if len(body) > MAX_VALUES and sum(map(body.count, b",[{")) > MAX_VALUES:
        raise HTTPException(413, f"the body has more than {MAX_VALUES:,} values; send it in parts")
    return bytes(body).removeprefix(b"\xef\xbb\xbf")


async def parse_events(body: bytes, arrival: int, actions: Mapping[str, str]) -> tuple[list[Event], list[Rejected]]:
    """Raises InvalidEvent if the body as a whole is not JSON."""
    rows = decode_json(body, list[Raw]) if body.lstrip().startswith(b"[") else [decode_json(body, Raw)]
    if len(rows) > MAX_EVENTS:
        raise HTTPException(413, f"the body has more than {MAX_EVENTS:,} events; send it in parts")
    events, rejected = [], []
    for index, row in enumerate(rows):
        try:
            events.append(parse_json(row, arrival, actions))
        except InvalidEvent as error:
            rejected.append(Rejected(index=index, reason=str(error)))
        if index % 500 == 499:
            await asyncio.sleep(0)  # lists go on being served during a large batch
    return events, rejected
