"""Events in, takedowns, and what is held about a user."""

from fastapi import APIRouter, HTTPException, Request, Response

from serving.backend import Backend, current_user
from serving.intake import parse_events
from serving.replies import json_reply
from serving.schemas import Problem, Receipt, UserReply
from streams.events import Forget, InvalidEvent, Video, json_schemas, wall_clock
from streams.keys import video_key
from streams.policy import Id

_EVENT, SCHEMAS = json_schemas("#/components/schemas")
_BODY = {
    "required": True,
    "content": {"application/json": {"schema": {"anyOf": [_EVENT, {"type": "array", "items": _EVENT}]}}},
}


def add(router: APIRouter, backend: Backend) -> None:
    actions, directory = backend.served.knowledge.config.feedback_names, backend.served.recommender.directory

    @router.post(
        "/v1/events",
        tags=["send"],
        response_model=Receipt,
        responses={400: {"model": Receipt}},
        openapi_extra={"requestBody": _BODY},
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

    @router.delete("/v1/videos/{id:text}", tags=["admin"])
    async def hide(id: Id) -> dict[str, str | bool]:
        """Hide a video from every list, until a `video` event says `"hidden": false`."""
        await backend.submit([Video(video=id, hidden=True)], wall_clock())
        return {"video": id, "hidden": True}

    @router.delete("/v1/users/{id:text}", tags=["admin"])
    async def forget(id: Id) -> dict[str, str | bool]:
        """Erase a user and their visitor ids, as a `forget` event does."""
        await backend.submit([Forget(user=id)], wall_clock())
        return {"user": id, "forgotten": True}

    @router.get("/v1/users/{id:text}", tags=["admin"], responses={404: {"model": Problem}})
    async def user(id: Id) -> UserReply:
        """What is held about a user."""
        state = current_user(backend, id)
        if state is None:
            raise HTTPException(404, "nothing is held about this user")
        entries = filter(None, (directory.get(video_key(video)) for video in state.history))
        return UserReply(
            user=id,
            impressions=state.impressions,
            watches=state.watches,
            history=state.history[::-1],
            titles={entry.video: entry.title for entry in entries if entry.title},
            searches=state.queries[::-1],
            attrs=state.attrs,
            visitors=state.visitors,
        )
