"""Starts and stops the embedded service: the API in this process, the learner and the retrainer beside it."""

import asyncio
import gc
import ipaddress
import logging
import signal
import socket
import sqlite3
import sys
from collections.abc import Callable
from contextlib import ExitStack

from filelock import Timeout

from streams.errors import Refusal
from watchnext.children import Child
from watchnext.folder import DataFolder
from watchnext.settings import Settings

_log = logging.getLogger("watchnext")


class CannotStart(Refusal):
    pass


def _bind(settings: Settings) -> socket.socket:
    """Bound at once, so that a port in use is reported before the slow part of the start."""
    # asyncio turns off Nagle's delay only on sockets that say they are TCP.
    listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((settings.host, settings.port))
    except OSError as error:
        listener.close()
        raise CannotStart(f"can't listen on {settings.host}:{settings.port}: {error.strerror}; see --port") from None
    return listener


def _claim(folder: DataFolder, stack: ExitStack) -> None:
    try:
        folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # it holds what people watch
        stack.enter_context(folder.lock("serve").acquire(timeout=2))
        folder.store().close()
    except Timeout:
        raise CannotStart(f"another watchnext is serving from {folder.path}") from None
    except (OSError, sqlite3.Error) as error:
        raise CannotStart(f"can't use the data folder {folder.path}: {getattr(error, 'strerror', error)}") from None


def serve(settings: Settings, companion: Callable[[str], Child] | None = None) -> int:
    """Serve until a signal comes, or until the companion, which is started with our URL, ends. Returns an exit code."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        listener = stack.enter_context(_bind(settings))
        _claim(DataFolder(settings.data), stack)
        _log.info("Starting. The first start compiles some code, which takes up to a minute.")
        return asyncio.run(_serve(settings, listener, companion, stack))


async def _serve(
    settings: Settings, listener: socket.socket, companion: Callable[[str], Child] | None, stack: ExitStack
) -> int:
    # Imported only now: they bring in torch, which takes seconds.
    import uvicorn

    from serving.api import create_app
    from serving.guard import LOOPBACK_NAMES
    from watchnext.embedded import Embedded
    from watchnext.threads import use_one_thread
    from watchnext.warmup import warm_up

    def adopt(child: Child) -> Child:
        stack.callback(child.stop)
        return child

    use_one_thread()
    backend = Embedded(settings)
    stack.callback(backend.close)
    roles = [adopt(Child(f"watchnext.roles:run_{role}", settings)) for role in ("learner", "retrainer")]
    warm_up()

    address, port = listener.getsockname()[:2]
    local = ipaddress.ip_address(address).is_loopback
    if not local:
        _log.warning("watchnext has no access keys: anybody who can reach %s can read and change its data.", address)
    name = f"[{address}]" if ":" in address else address
    hosts = (
        {*LOOPBACK_NAMES, name, *map(str.lower, settings.allowed_hosts)} if local or settings.allowed_hosts else None
    )
    options = uvicorn.Config(
        create_app(backend, hosts), log_level="warning", lifespan="off", timeout_graceful_shutdown=20
    )
    server = uvicorn.Server(options)
    gc.freeze()  # or a full collection walks all of torch's objects in the middle of a request
    try:
        listener.listen(options.backlog)
    except OSError as error:
        raise CannotStart(f"can't listen on {name}:{port}: {error.strerror}; see --port") from None
    _log.info("Serving on http://%s:%d with data in %s", name, port, settings.data)
    guest = adopt(companion(f"http://{name}:{port}")) if companion else None

    async def supervise() -> None:
        while guest is None or guest.exit_code is None:
            for role in roles:
                role.revive()
            await asyncio.sleep(0.2)
        server.should_exit = True

    tasks = [asyncio.create_task(job) for job in (backend.work(), backend.follow(), supervise())]
    await server.serve([listener])
    for task in tasks:
        task.cancel()
    return 1 if guest and guest.exit_code else 0
