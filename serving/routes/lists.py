"""Recommendations, the caller's own candidates ranked, and similar videos."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from serving.backend import Backend, Unavailable, current_user
from serving.directory import Entry
from serving.metrics import Metrics
from serving.policies import Policy
from serving.ranking import Ask
from serving.replies import list_reply, next_cursor, served_before
from serving.schemas import ListQuery, ListRequest, Problem, RankRequest, SimilarQuery, VideoList
from streams.events import Attrs, wall_clock
from streams.keys import video_key
from streams.policy import Id
from streams.users import UserState


def add(router: APIRouter, backend: Backend, metrics: Metrics) -> None:
    recommender = backend.served.recommender
    recommender.finished = metrics.finished
    directory = recommender.directory

    def asked(request: ListQuery | RankRequest, context: Attrs | None) -> tuple[UserState, Ask, Policy]:
        metrics.begin()
        try:
            state = current_user(backend, request.user) if request.personalize else None
        except Unavailable:
            state = None
            metrics.fallbacks.inc()
        metrics.finished("state")
        context = (context or {}) | {name: value for name in ("device", "surface") if (value := getattr(request, name))}
        # Without state the id stays away from the models too: a pinned one may have rows of a forgotten user.
        user = request.user if state else ""
        ask = Ask(user, backend.now(), wall_clock(), context, request.current, request.filter, request.explain)
        return state or UserState(), ask, recommender.policies.of(context.get("surface"), request.user)

    def page(request: ListQuery, context: Attrs | None) -> Response:
        served, (state, ask, policy) = served_before(request.cursor), asked(request, context)
        ranking = recommender.recommend(state, ask, request.n, served, policy)
        metrics.listed(policy.surface, len(ranking.keys) < request.n, len(ranking.propensities or ()))
        cursor = next_cursor([*served, *ranking.keys.tolist()]) if len(ranking.keys) == request.n else None
        return list_reply(recommender.knowledge_for(policy), ranking, directory.get, ask.explain, cursor, policy.arm)

    @router.get("/v1/recommendations", tags=["read"], response_model=VideoList)
    async def recommendations(request: Annotated[ListQuery, Query()]) -> Response:
        """A user's list. It is short only if too few videos can be shown."""
        return page(request, None)

    @router.post("/v1/recommendations", tags=["read"], response_model=VideoList)
    async def recommendations_by_post(request: ListRequest) -> Response:
        """The same list, asked for in JSON."""
        return page(request, request.context)

    @router.post("/v1/rank", tags=["read"], response_model=VideoList)
    async def rank(request: RankRequest) -> Response:
        """The caller's own candidates, best first."""
        state, ask, policy = asked(request, request.context)
        ranking = recommender.rank(state, ask, request.videos, policy)
        metrics.listed(policy.surface, False, 0)
        entries = {video_key(video): Entry(video) for video in request.videos}
        knowledge = recommender.knowledge_for(policy)
        return list_reply(knowledge, ranking, lambda k: directory.get(k) or entries.get(k), ask.explain, arm=policy.arm)

    @router.get(
        "/v1/videos/{id:text}/similar", tags=["read"], response_model=VideoList, responses={404: {"model": Problem}}
    )
    async def similar(id: Id, request: Annotated[SimilarQuery, Query()]) -> Response:
        """Videos like this one, by content and by being watched together."""
        if video_key(id) not in recommender.knowledge.catalog:
            raise HTTPException(404, "no event has mentioned this video")
        context: Attrs = {"surface": request.surface} if request.surface else {}
        ranking = recommender.similar(Ask("", backend.now(), wall_clock(), context, id, request.filter), request.n)
        return list_reply(recommender.knowledge, ranking, directory.get)
