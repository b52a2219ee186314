"""The HTTP application: what all routes share."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from importlib.metadata import version
from typing import Any, get_origin

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError
from starlette.convertors import PathConvertor, register_url_convertor

from serving.access import Access, Right
from serving.backend import Backend, Unavailable
from serving.curves import Curves
from serving.guard import BrowserGuard
from serving.intake import is_large, read_body
from serving.metrics import Metrics
from serving.replies import json_reply
from serving.routes import events, lists, operating
from serving.schemas import ListQuery, Problem

_RIGHTS: dict[object, Right | None] = {"send": "send", "read": "read", "admin": "admin", "open": None}  # by tag
_REPEATABLE = {name for name, field in ListQuery.model_fields.items() if get_origin(field.annotation) is list}
_LARGE_AT_ONCE = 4  # bodies; the others wait unread, which holds their senders back


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # ids may hold slashes and line breaks


register_url_convertor("text", _AnyText())


async def _with_query(endpoint: Callable[[ListQuery], Awaitable[Response]], request: Request) -> Response:
    """FastAPI would look for each of the query's many fields in turn, on the busiest route."""
    query = request.query_params
    try:
        asked = ListQuery.model_validate(
            {key: query.getlist(key) if key in _REPEATABLE else query[key] for key in query}
        )
    except ValidationError as error:
        raise RequestValidationError([own | {"loc": ("query", *own["loc"])} for own in error.errors()]) from None
    return await endpoint(asked)


def _route_class(metrics: Metrics, access: Access) -> type[APIRoute]:
    large = asyncio.Semaphore(_LARGE_AT_ONCE)

    class Route(APIRoute):
        """Checks the key, times the request, bounds its body, and gives every error the same shape."""

        def get_route_handler(self) -> Callable[[Request], Any]:
            handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
            timer, right = metrics.requests.labels(self.name), _RIGHTS[self.tags[0]]
            if self.name == "recommendations":
                handle = partial(_with_query, self.endpoint)

            async def answered(request: Request) -> Response:
                if request.method == "POST":
                    request._body = await read_body(request)  # where Starlette keeps a body once read
                try:
                    return await handle(request)
                except RequestValidationError as error:
                    problems = (
                        f"{'.'.join(map(str, e['loc'][1:])) or 'body'}: {e['msg'].removeprefix('Value error, ')}"
                        for e in error.errors()[:10]
                    )
                    return json_reply({"detail": "; ".join(problems)}, 422)
                except Unavailable as error:
                    return json_reply({"detail": str(error)}, 503)

            async def admitted(request: Request) -> Response:
                if right and (refusal := access.refusal(right, request.headers.get("authorization", ""))):
                    return json_reply({"detail": refusal[1]}, refusal[0], {"www-authenticate": "Bearer"})
                with timer.time():
                    if request.method == "POST" and is_large(request):
                        async with large:
                            return await answered(request)
                    return await answered(request)

            return admitted

    return Route


def create_app(
    backend: Backend, metrics: Metrics, curves: Curves, access: Access, hosts: Collection[str] | None, demo: bool
) -> FastAPI:
    # The interactive pages are off, because they load scripts from other sites.
    app = FastAPI(
        title="watchnext",
        description="A route's tag is the right that it needs, where keys are set: `Authorization: Bearer KEY`.",
        version=version("watchnext"),
        docs_url=None,
        redoc_url=None,
        responses={422: {"model": Problem}},
    )
    app.router.route_class = _route_class(metrics, access)
    lists.add(app.router, backend, metrics)
    events.add(app.router, backend)
    operating.add(app.router, backend, metrics, curves, demo)
    app.add_middleware(BrowserGuard, hosts=hosts)
    app.openapi()["components"]["schemas"].update(events.SCHEMAS)
    return app
