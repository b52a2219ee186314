"""Owns a partition's users: drops repeats, keeps their state, and hands impressions and outcomes to the join.

It has no clock. Events and ticks move its time, so the same input always gives the same output.
"""

from streams import identity
from streams.config import StreamConfig
from streams.durations import milliseconds
from streams.events import TIMING, Forget, Identify, Impression, Search, User, UserEvent, subject
from streams.identity import Erasure, Handover, Notice
from streams.join import Join
from streams.keys import Space, key_of
from streams.progress import Fate, Progress
from streams.records import Forgotten, Record
from streams.roster import Roster, Users
from streams.users import UserState


class Worker:
    """Its results gather in `outputs`, `roster` and `progress`, which the driver commits in one write.

    The driver also takes each of its `notices` to the worker of that notice's user.
    """

    def __init__(
        self, config: StreamConfig, users: Users, progress: Progress, outputs: list[Record], workers: int = 1
    ) -> None:
        self.progress = progress
        self.outputs = outputs
        self.notices: list[Notice] = []
        self.roster = Roster(users, milliseconds(config.user_lifetime), progress.census, config.max_users // workers)
        self._most_open = config.max_open_joins // workers
        self.join = Join(config, self.roster, progress, outputs, users.deadlines())

    def apply(self, event: UserEvent, arrival: int) -> None:
        ts = arrival if event.ts is None else event.ts
        user = subject(event)
        state, fate = self.roster.state(user, arrival), None
        # A `user` patch without a time may be a row of an old export.
        if state.forgotten and (
            isinstance(event, User) and not state.active if event.ts is None else ts <= state.forgotten
        ):
            fate = Fate.LATE
        elif isinstance(event, Forget):
            self._erase(user, state, ts)
            fate = Fate.UNJOINED
        elif (fate := self._repeat(state, event, ts)) is None:
            self.roster.keep(user, state, arrival)
            if isinstance(event, TIMING):
                # Capped, so that one fast clock can't make everybody else's events late.
                self.observe(min(ts, arrival))
            link = state.account, state.signed_in
            fate = self._dispatch(state, event, ts)
            # An event that the sign-in overtook follows it, unless the visitor's id has been in use since.
            if link != (state.account, state.signed_in) or (state.account and max(ts, state.latest) <= state.signed_in):
                self.notices.append(Handover(state.account, state.signed_in, user, identity.give(state)))
        if fate is not None:
            self.progress.fates[fate] += 1
        self.join.limit(self._most_open)

    def receive(self, notice: Notice, arrival: int) -> None:
        state = self.roster.state(notice.user, arrival)
        if isinstance(notice, Erasure):
            if notice.ts > state.forgotten:
                self._erase(notice.user, state, notice.ts)
        elif notice.ts <= state.forgotten:  # the forgetting overtook the sign-in
            self.notices += [Erasure(id, state.forgotten) for id in (notice.visitor, *notice.activity.visitors)]
        else:
            self.roster.keep(notice.user, state, arrival)
            identity.take(state, notice)

    def observe(self, ts: int) -> None:
        """There was an impression or a watch at this time, here or in another partition."""
        self.progress.latest = max(self.progress.latest, ts)
        self.join.advance(ts)

    def tick(self, elapsed: int, now: int) -> None:
        """If no event has moved time since the last tick, it moves by the wall time that has `elapsed`.

        It never jumps to `now`, which would make a backfill late.
        """
        progress = self.progress
        if progress.watermark and progress.latest == progress.latest_at_tick:
            self.join.advance(min(progress.watermark + elapsed, now))
        progress.latest_at_tick = progress.latest

    def _erase(self, user: str, state: UserState, ts: int) -> None:
        until = max(ts, state.latest, state.seen.newer_ts, 1)  # their own clock may have been ahead
        self.progress.open_joins -= state.open_joins
        self.progress.fates[Fate.UNJOINED] += len(state.waiting)
        self.roster.erase(user, until)
        self.outputs.append(Forgotten(state.key(user)))
        self.notices += [Erasure(visitor, until) for visitor in state.visitors]

    def _repeat(self, state: UserState, event: UserEvent, ts: int) -> Fate | None:
        if event.id is None or (isinstance(event, Impression) and event.part and self.join.continues(state, event)):
            return None
        key = key_of(Space.EVENT, f"{type(event).__name__}:{event.id}")
        if key in state.seen:
            return Fate.DUPLICATE
        if event.ts is not None and ts <= state.seen.forgotten_ts < state.seen.newer_ts:
            return Fate.LATE  # its id may have been forgotten, so it can't be told from a repeat
        state.seen.add(key, ts)
        return None

    def _dispatch(self, state: UserState, event: UserEvent, ts: int) -> Fate | None:
        if state.gathering:
            self.join.show_gathered(state, 2**62 if isinstance(event, Identify) else ts - 1)
        if isinstance(event, User):
            state.patch(event)
            return Fate.UNJOINED
        if isinstance(event, Search):
            state.search(event)
            return Fate.UNJOINED
        if isinstance(event, Identify):
            if ts >= state.signed_in:
                state.account, state.signed_in = event.user, ts
            return Fate.UNJOINED
        assert not isinstance(event, Forget)
        return self.join.apply(state, event, ts)
