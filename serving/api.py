"""The HTTP routes. They all run on the event loop, so a request never sees half of a model update."""

from collections.abc import Awaitable, Callable, Collection
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.convertors import PathConvertor, register_url_convertor

from serving.backend import Backend, Unavailable
from serving.directory import Entry
from serving.guard import BrowserGuard
from serving.intake import parse_events, read_body
from serving.metrics import Metrics
from serving.recommender import Ask
from serving.replies import json_reply, list_reply, next_cursor, served_before
from serving.schemas import MAX_LIST, Id, ListQuery, ListRequest, Problem, RankRequest, Receipt, UserReply, VideoList
from streams.events import Attrs, InvalidEvent, Video, json_schemas, wall_clock
from streams.keys import video_key
from streams.users import UserState

_EVENTS_SCHEMA, _EVENT_SCHEMAS = json_schemas("#/components/schemas")
_EVENTS_BODY = {
    "required": True,
    "content": {
        "application/json": {"schema": {"anyOf": [_EVENTS_SCHEMA, {"type": "array", "items": _EVENTS_SCHEMA}]}}
    },
}


class _AnyText(PathConvertor):
    regex = "(?s:.+)"  # ids may hold slashes and line breaks


register_url_convertor("text", _AnyText())


def _route_class(metrics: Metrics) -> type[APIRoute]:
    class Route(APIRoute):
        """Times the request, bounds its body, and gives every error the same shape."""

        def get_route_handler(self) -> Callable[[Request], Any]:
            handle: Callable[[Request], Awaitable[Response]] = super().get_route_handler()
            timer = metrics.requests.labels(self.name)

            async def bounded(request: Request) -> Response:
                with timer.time():
                    if request.method == "POST":
                        request._body = await read_body(request)  # where Starlette keeps a body once read
                    try:
                        return await handle(request)
                    except RequestValidationError as error:
                        problems = (
                            f"{'.'.join(map(str, e['loc'][1:])) or 'body'}: {e['msg']}" for e in error.errors()[:10]
                        )
                        return json_reply({"detail": "; ".join(problems)}, 422)
                    except Unavailable as error:
                        return json_reply({"detail": str(error)}, 503)

            return bounded

    return Route


def _event_routes(router: APIRouter, backend: Backend) -> None:
    actions = backend.served.knowledge.config.feedback_names

    @router.post(
        "/v1/events",
        response_model=Receipt,
        responses={400: {"model": Receipt}},
        openapi_extra={"requestBody": _EVENTS_BODY},
    )
    async def events(request: Request) -> Response:
        """Take one event or an array. The accepted ones are durable when this returns."""
        arrival = wall_clock()
        try:
            accepted, rejected = await parse_events(await request.body(), arrival, actions)
        except InvalidEvent as error:
            await backend.submit([], arrival, 1)
            return json_reply({"accepted": 0, "rejected": [{"index": 0, "reason": str(error)}]}, 400)
        await backend.submit(accepted, arrival, len(rejected))
        return json_reply(Receipt(accepted=len(accepted), rejected=rejected).model_dump(), 200 if accepted else 400)

    @router.delete("/v1/videos/{id:text}")
    async def hide(id: Id) -> dict[str, str | bool]:
        """Hide a video from every list, until a `video` event says `"hidden": false`."""
        await backend.submit([Video(video=id, hidden=True)], wall_clock())
        return {"video": id, "hidden": True}

    @router.get("/v1/users/{id:text}", responses={404: {"model": Problem}})
    async def user(id: Id) -> UserReply:
        """What is held about a user."""
        state = backend.user(id)
        if state is None:
            raise HTTPException(404, "nothing is held about this user")
        return UserReply(
            user=id,
            impressions=state.impressions,
            watches=state.watches,
            history=state.history[::-1],
            searches=state.queries[::-1],
            attrs=state.attrs,
        )


def _list_routes(router: APIRouter, backend: Backend, metrics: Metrics) -> None:
    recommender = backend.served.recommender
    recommender.finished = metrics.finished
    knowledge, directory = recommender.knowledge, recommender.directory

    def asked(request: ListQuery | RankRequest, context: Attrs | None) -> tuple[UserState, Ask]:
        metrics.begin()
        try:
            state = backend.user(request.user)
        except Unavailable:
            state = None
            metrics.fallbacks.inc()
        metrics.finished("state")
        named: Attrs = {name: value for name in ("device", "surface") if (value := getattr(request, name))}
        return state or UserState(), Ask(
            request.user, backend.now(), wall_clock(), (context or {}) | named, request.current
        )

    def page(request: ListQuery, context: Attrs | None) -> Response:
        served = served_before(request.cursor)
        exclude = [*served, *map(video_key, request.exclude)]
        ranking = recommender.recommend(*asked(request, context), request.n, exclude, request.tag)
        cursor = next_cursor([*served, *ranking.keys.tolist()]) if len(ranking.keys) == request.n else None
        return list_reply(knowledge, ranking, directory.__getitem__, request.explain, cursor)

    @router.get("/v1/recommendations", response_model=VideoList)
    async def recommendations(request: Annotated[ListQuery, Query()]) -> Response:
        """A user's list, without what they have watched. It is short only if too few videos can be shown."""
        return page(request, None)

    @router.post("/v1/recommendations", response_model=VideoList)
    async def recommendations_by_post(request: ListRequest) -> Response:
        """The same list, asked for in JSON."""
        return page(request, request.context)

    @router.post("/v1/rank", response_model=VideoList)
    async def rank(request: RankRequest) -> Response:
        """The caller's own candidates, best first."""
        entries = {video_key(video): Entry(video, None, ()) for video in request.videos}
        ranking = recommender.rank(*asked(request, request.context), request.videos)
        return list_reply(knowledge, ranking, lambda key: directory.get(key) or entries[key], request.explain)

    @router.get("/v1/videos/{id:text}/similar", response_model=VideoList, responses={404: {"model": Problem}})
    async def similar(id: Id, n: Annotated[int, Query(ge=1, le=MAX_LIST)] = 10) -> Response:
        """Videos like this one, by content and by being watched together."""
        if video_key(id) not in knowledge.catalog:
            raise HTTPException(404, "no event has mentioned this video")
        return list_reply(knowledge, recommender.similar(id, wall_clock(), n), directory.__getitem__)


def _operating_routes(router: APIRouter, backend: Backend, metrics: Metrics) -> None:
    @router.get("/healthz")
    async def healthz() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @router.get("/readyz", responses={503: {"model": Problem}})
    async def readyz() -> dict[str, str]:
        """It can serve lists. An empty service is ready."""
        backend.check_ready()
        return {"status": "ready"}

    @router.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus's text format."""
        return Response(await metrics.text(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/", include_in_schema=False)
    async def home() -> dict[str, str]:
        return {"service": "watchnext", "model": backend.served.knowledge.version, "openapi": "/openapi.json"}


def create_app(backend: Backend, hosts: Collection[str] | None) -> FastAPI:
    # The interactive pages are off, because they load scripts from other sites.
    app = FastAPI(
        title="watchnext",
        version=version("watchnext"),
        docs_url=None,
        redoc_url=None,
        responses={422: {"model": Problem}},
    )
    metrics = Metrics(backend)
    app.router.route_class = _route_class(metrics)
    _list_routes(app.router, backend, metrics)
    _event_routes(app.router, backend)
    _operating_routes(app.router, backend, metrics)
    app.add_middleware(BrowserGuard, hosts=hosts)
    app.openapi()["components"]["schemas"].update(_EVENT_SCHEMAS)
    return app
