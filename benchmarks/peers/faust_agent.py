"""A plain Faust agent with one Table write for each record: python -m benchmarks.peers.faust_agent KAFKA TOPIC

It prints its records a second, from its first record until it has had 20 seconds or 100,000.
"""

import os
import sys
import tempfile
import time

import faust

SECONDS, MOST = 20, 100_000
app = faust.App(
    f"peer-{sys.argv[2]}",
    broker=f"kafka://{sys.argv[1]}",
    web_enabled=False,
    topic_partitions=4,
    datadir=tempfile.mkdtemp(),
)
counts = app.Table("counts", default=int)


@app.agent(app.topic(sys.argv[2]))
async def count(events):
    began = None
    async for number, event in events.enumerate():
        counts[event.get("user") or event["video"]] += 1
        began = began or time.monotonic()
        if (took := time.monotonic() - began) > SECONDS or number == MOST:
            print(f"{number / took:.0f} a second", file=sys.__stdout__, flush=True)
            os._exit(0)


if __name__ == "__main__":
    # Not its command line, which would listen on every address.
    faust.Worker(app, loop=app.loop, quiet=True, loglevel="warning", redirect_stdouts=False).execute_from_commandline()
