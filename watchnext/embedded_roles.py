"""The embedded service's learner and retrainer, each in a process of its own."""

import os
import threading

from streams.feed import SqliteFeed
from watchnext.folder import DataFolder
from watchnext.settings import Settings
from watchnext.signals import stop_signal
from watchnext.threads import use_one_thread
from watchnext.training import ROLES


def run(role: str, settings: Settings) -> None:
    use_one_thread()
    if role == "retrainer":
        os.nice(5)  # requests and the ranker come first
    folder = DataFolder(settings.data)
    with folder.lock(role):
        # Only the learner has something to save; a signal simply ends the retrainer.
        stopping = stop_signal() if role == "learner" else threading.Event()
        ROLES[role](settings, SqliteFeed(folder.store(), role), stopping)
