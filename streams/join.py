"""Joins impressions with their outcomes, and closes their windows as the stream's time passes."""

import heapq
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from streams import gathering, history, tiles
from streams.activity import APART, CLICKED, TILES, Tile, Viewing, pack_keys
from streams.config import StreamConfig
from streams.durations import milliseconds
from streams.events import Feedback, Impression, Watch
from streams.keys import Space, key_of, video_key
from streams.outcomes import Outcomes
from streams.progress import Fate, Progress
from streams.records import Closed, Corrected, Progressed, Record, Shown, Watched
from streams.roster import Roster
from streams.users import Gathering, UserState, Waiting, Window

_MAX_WAITING = 1000  # per user
_REWATCH_GAP = 3_600_000  # ms; the models don't hear of a viewing so soon after the last, or a loop would trend


def impression_key(user: str, impression: str) -> int:
    return key_of(Space.IMPRESSION, f"{len(user)}:{user}{impression}")


class Join:
    def __init__(
        self,
        config: StreamConfig,
        roster: Roster,
        progress: Progress,
        outputs: list[Record],
        deadlines: Iterable[tuple[int, str]],
    ) -> None:
        self.on_shown: Callable[[Shown, Impression], None] = lambda record, event: None
        self._config, self._roster, self._progress, self._outputs = config, roster, progress, outputs
        self._outcomes = Outcomes(config, progress.totals)
        self._window = milliseconds(config.join_window)
        self._horizon = milliseconds(config.correction_horizon)
        self._flags = tiles.action_flags(config.objectives)
        self._timers = sorted(deadlines)

    def apply(self, state: UserState, event: Impression | Watch | Feedback, ts: int) -> Fate | None:
        fate: Fate | None
        if isinstance(event, Impression):
            impression = impression_key(event.user, event.id)
            if event.part:
                fate = self._gather(state, event, ts, impression)
            elif tiles.span(state, impression):  # a repeat whose id was forgotten
                fate = Fate.DUPLICATE
            elif not state.may_teach(ts):
                state.impressions += len(event.videos)
                fate = Fate.IGNORED
            else:
                fate = self._show(state, event, ts, impression, self._deadline(event.user, ts))
        else:
            named = 0 if event.impression is None else self._named(state, event, event.impression)
            if isinstance(event, Watch) and event.added is not None:
                event = replace(event, seconds=history.total(state, event, ts, named), added=None)
            react = (
                self._watch(state, event, ts, named)
                if isinstance(event, Watch)
                else self._feed(state, event, ts, named)
            )
            fate = self._join(state, event, ts, *react)
        state.latest = max(state.latest, ts)
        return fate

    def due(self, watermark: int) -> Iterator[str]:
        """The users whom advancing to `watermark` would touch, so that a remote store can fetch them at once."""
        places = [0]
        while places:
            at = places.pop()
            if at < len(self._timers) and self._timers[at][0] < watermark:
                yield self._timers[at][1]
                places += (2 * at + 1, 2 * at + 2)

    def advance(self, watermark: int) -> None:
        self._progress.watermark = max(self._progress.watermark, watermark)
        while self._timers and self._timers[0][0] < watermark:
            self._ring()

    def limit(self, most: int) -> None:
        """Close the oldest early, until no more than so many are open."""
        while self._progress.open_joins > most and self._timers:
            self._ring()

    def _ring(self) -> None:
        deadline, user = heapq.heappop(self._timers)
        if (state := self._roster.held(user)) is None:
            return  # forgotten meanwhile
        self._roster.changed[user] = state
        self.show_gathered(state, deadline)
        for window in [window for window in state.windows if window.deadline <= deadline]:
            self._close(state, window.impression)
        for early in [early for early in state.waiting if early.deadline <= deadline]:
            self._release(state, early, Fate.UNJOINED)

    def continues(self, state: UserState, event: Impression) -> bool:
        gathered = any(own.event.id == event.id for own in state.gathering)
        return gathered or TILES.first_with(state.tiles, impression_key(event.user, event.id)) >= 0

    def _deadline(self, user: str, ts: int) -> int | None:
        """When a window that opens at `ts` ends; None if later events have passed that already."""
        if ts + self._window < self._progress.latest:
            return None
        # If only idle time has passed it, the producer sends in bursts, and the outcomes are right behind.
        deadline = self._window + (ts if ts + self._window >= self._progress.watermark else self._progress.watermark)
        heapq.heappush(self._timers, (deadline, user))
        self._progress.open_joins += 1
        return deadline

    def _now(self, ts: int) -> int:
        return min(ts, self._progress.watermark)

    def _named(self, state: UserState, event: Watch | Feedback, name: str) -> int:
        impression = impression_key(event.user, name)
        slate, found = gathering.slate_of(state, impression, video_key(event.video))
        return slate if found or any(own.impression == slate for own in state.gathering) else impression

    def _gather(self, state: UserState, event: Impression, ts: int, impression: int) -> Fate:
        slate, repeated = gathering.slate_of(state, impression, video_key(event.videos[0]))
        if repeated:
            return Fate.DUPLICATE
        own = next((own for own in state.gathering if own.impression == slate), None)
        if own is None:
            if not state.may_teach(ts):
                return Fate.IGNORED
            deadline = self._progress.watermark + min(gathering.GATHERED_FOR, self._window // 2)
            closes = self._deadline(event.user, ts)
            own = Gathering(min(deadline, closes or deadline), closes, slate, replace(event, ts=ts, videos=[]), [])
            state.gathering.append(own)
            heapq.heappush(self._timers, (own.deadline, event.user))
        return Fate.DUPLICATE if not gathering.add(own, event) else Fate.LATE if own.closes is None else Fate.JOINED

    def show_gathered(self, state: UserState, deadline: int) -> None:
        for own in [own for own in state.gathering if own.deadline <= deadline]:
            state.gathering.remove(own)
            self._show(state, gathering.whole(own), own.event.ts or 0, own.impression, own.closes)

    def _show(self, state: UserState, event: Impression, ts: int, impression: int, deadline: int | None) -> Fate:
        apart = self._config.apart((event.context or {}).get("surface"))
        viewer = state.as_of(ts, impression).viewer(event.user, self._now(ts), event.context, event.current, apart)
        state.impressions += len(event.videos)
        state.device, state.context = viewer.device, viewer.context
        if deadline is None:
            return Fate.LATE
        videos = list(map(video_key, event.videos))
        self._outputs.append(shown := Shown(impression, viewer, pack_keys(*videos), event.first_position or 1))
        self.on_shown(shown, event)
        state.windows.append(Window(deadline, impression))
        flags = self._outcomes.shown(state, event, ts, viewer.surface, apart)
        state.tiles += TILES.repeat(videos, Tile(0, impression, ts, viewer.surface, flags=flags))
        state.sidelined |= apart

        for early in [early for early in state.waiting if early.impression == impression]:
            self._release(state, early, self._label(state, early.event, early.event.ts or ts, impression))
        if state.latest > ts:
            self._adopt(state, event, impression, ts)
        while old := tiles.surplus(state, self._progress.watermark - self._window - self._horizon):
            oldest = TILES.get(state.tiles, 0).impression
            if tiles.is_open(state, oldest):
                self._close(state, oldest)
            state.tiles = TILES.splice(state.tiles, 0, len(old))
        return Fate.JOINED

    def _adopt(self, state: UserState, event: Impression, impression: int, ts: int) -> None:
        """Join the watches that overtook this impression without naming it."""
        for video in event.videos:
            viewing = history.viewing_of(state, video_key(video))
            if viewing and not viewing.impression and ts < viewing.ts <= ts + self._window:
                history.store(state, video, viewing._replace(impression=impression))
                self._label(state, Watch(user=event.user, video=video, seconds=viewing.seconds), viewing.ts, impression)

    def _watch(self, state: UserState, event: Watch, ts: int, named: int) -> tuple[int, Watched | None]:
        """Update the history. Returns the watch's impression, and its record if it starts a viewing."""
        video = video_key(event.video)
        known = history.viewing_of(state, video)
        same = known is not None and history.continues(known, event, ts, named)
        impression = named or (known.impression if known and same else tiles.latest_open(state, video, ts))
        if event.skipped:
            return impression, None
        same = same or (known is not None and impression != 0 and known.impression == impression)
        seconds, watched = history.seconds_of(event), None
        place = TILES.first_with(state.tiles, video, impression) if impression and not same else -1
        flags = TILES.get(state.tiles, place).flags if place >= 0 else 0
        if same or flags & CLICKED:
            self._outputs.append(Progressed(state.key(event.user), video, seconds))
        elif (known and abs(ts - known.ts) < _REWATCH_GAP) or not state.may_teach(ts):
            state.watches += 1
        else:
            viewer = state.as_of(ts).viewer(event.user, self._now(ts), apart=bool(flags & APART))
            viewer.tiles = b""  # they would give the watch away, and a site may have none
            viewer.context = state.context
            watched = Watched(viewer, video, seconds)
            state.watches += 1
        report = Viewing(video, impression, ts, seconds, flags=flags & APART)
        history.store(state, event.video, history.merged(known, report, same))
        return impression, watched

    def _feed(self, state: UserState, event: Feedback, ts: int, named: int) -> tuple[int, None]:
        video = video_key(event.video)
        known = history.viewing_of(state, video)
        if event.action in ("like", "dislike"):
            state.judge(video, event.action == "dislike")
        if known:
            history.store(state, event.video, known._replace(flags=tiles.flags_after(known.flags, event, self._flags)))
        return named or (known.impression if known else 0) or tiles.latest_open(state, video, ts), None

    def _join(
        self, state: UserState, event: Watch | Feedback, ts: int, impression: int, watched: Watched | None
    ) -> Fate | None:
        """None while the outcome waits for its impression."""
        if not impression:
            fate = Fate.UNJOINED
        elif TILES.first_with(state.tiles, impression) >= 0:
            fate = self._label(state, event, ts, impression)
        elif event.impression is None or (deadline := self._deadline(event.user, ts)) is None:
            fate = Fate.LATE
        else:
            if len(state.waiting) >= _MAX_WAITING:
                self._release(state, state.waiting[0], Fate.UNJOINED)
            state.waiting.append(Waiting(deadline, impression, event, watched))
            return None
        if watched:
            self._outputs.append(watched)
        return fate

    def _label(self, state: UserState, event: Watch | Feedback, ts: int, impression: int) -> Fate:
        place = TILES.first_with(state.tiles, video_key(event.video), impression)
        if place < 0:
            return Fate.UNJOINED
        old = TILES.get(state.tiles, place)
        new = tiles.with_outcome(old, event, ts, self._flags)
        state.tiles = TILES.splice(state.tiles, place, place + 1, TILES.pack(new))
        self._outcomes.changed(state, old, new)
        if tiles.is_open(state, impression):
            return Fate.JOINED
        changed = TILES.pack(new._replace(acted=old.acted)) != TILES.pack(old)
        if changed and old.ts + self._window + self._horizon >= self._progress.watermark:
            self._outputs.append(Corrected(impression, place - tiles.span(state, impression).start, TILES.pack(new)))
        return Fate.LATE

    def _close(self, state: UserState, impression: int) -> None:
        state.windows = [window for window in state.windows if window.impression != impression]
        self._progress.open_joins -= 1
        places = tiles.span(state, impression)
        self._outputs.append(Closed(impression, state.tiles[places.start * TILES.size : places.stop * TILES.size]))

    def _release(self, state: UserState, early: Waiting, fate: Fate) -> None:
        state.waiting = [other for other in state.waiting if other is not early]
        self._progress.open_joins -= 1
        self._progress.fates[fate] += 1
        if early.watched:
            self._outputs.append(early.watched)
