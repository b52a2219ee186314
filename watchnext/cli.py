"""The command line. Each command imports what it needs, so that `--help` doesn't wait for torch."""

import json
import logging
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from typer import Argument, Option

from streams.errors import Refusal
from watchnext import cli_models
from watchnext.cli_options import Config, Encoding, Files, Host, JoinWindow, Port, Seed, moment

app = typer.Typer(
    help="A video recommender that learns from a live event stream.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)

app.add_typer(cli_models.app, name="models")
_CLUSTER = "Roles of a cluster"


def _check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    taken = [path.resolve() for path in inputs]
    for path in outputs:
        if not path.parent.is_dir() or path.is_dir():
            raise Refusal(f"can't write {path}: it must name a file in a folder that exists")
        if path.resolve() in taken:
            raise Refusal(f"can't write {path}: this run already reads or writes it")
        taken.append(path.resolve())


@app.command()
def demo(
    port: Port = None,
    duration: Annotated[float | None, Option(min=0, help="Stop after this many seconds.")] = None,
    data: Annotated[Path | None, Option(help="Keep the data in this new folder.", show_default="none")] = None,
    url: Annotated[str | None, Option(help="Start no service: send the viewers to this one, for a trial.")] = None,
    seed: Seed = None,
) -> None:
    """Run the service with simulated viewers, and watch their lists improve."""
    from watchnext.children import Child
    from watchnext.demo import demo_settings, run_viewers
    from watchnext.serve import serve_embedded
    from watchnext.settings import load_settings

    if url:
        settings = load_settings(seed=seed)
        return run_viewers(url, settings.seed, duration, settings.header("admin"))
    if data and data.is_dir() and any(data.iterdir()):
        raise Refusal(f"{data} is not empty, and simulated viewers must not mix with other data")
    with TemporaryDirectory(prefix="watchnext-demo-") as scratch:
        settings = load_settings(data=data or scratch, port=port, seed=seed, **demo_settings())

        def viewers(url: str) -> Child:
            return Child(
                "watchnext.demo:run_viewers", url, settings.seed, duration, settings.header("admin"), name="viewers"
            )

        raise typer.Exit(serve_embedded(settings, viewers))


@app.command()
def serve(
    data: Annotated[Path | None, Option(help="The folder for all state.", show_default="watchnext-data")] = None,
    port: Port = None,
    host: Host = None,
    kafka: Annotated[str | None, Option(help="Also read the input topics from these bootstrap servers.")] = None,
    join_window: JoinWindow = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    """Take events and serve lists over HTTP, learning all the while."""
    from watchnext.serve import serve_embedded
    from watchnext.settings import load_settings

    settings = load_settings(config, data=data, port=port, host=host, kafka=kafka, join_window=join_window, seed=seed)
    raise typer.Exit(serve_embedded(settings))


@app.command(rich_help_panel=_CLUSTER)
def api(
    port: Port = None, host: Host = None, join_window: JoinWindow = None, seed: Seed = None, config: Config = None
) -> None:
    """Serve lists, and pass events on to Kafka. Run any number."""
    from watchnext.serve import serve_api
    from watchnext.settings import load_settings

    raise typer.Exit(serve_api(load_settings(config, port=port, host=host, join_window=join_window, seed=seed)))


@app.command("worker", help="Route events and keep user state. Run up to one per partition.", rich_help_panel=_CLUSTER)
@app.command("learner", help="Train the ranker. A second one stands by.", rich_help_panel=_CLUSTER)
@app.command("retrainer", help="Retrain the candidate model. A second one stands by.", rich_help_panel=_CLUSTER)
def role(
    context: typer.Context,
    port: Annotated[
        int | None, Option(help="For metrics.", show_default="8001, 8002 or 8003, or else a free one")
    ] = None,
    host: Host = None,
    join_window: JoinWindow = None,
    seed: Seed = None,
    config: Config = None,
) -> None:
    from watchnext.cluster_roles import run_role
    from watchnext.settings import load_settings

    run_role(
        str(context.info_name), load_settings(config, metrics_port=port, host=host, join_window=join_window, seed=seed)
    )


@app.command()
def replay(
    files: Files,
    predictions: Annotated[Path | None, Option(help="Write a Parquet row for each shown video.")] = None,
    recommendations: Annotated[
        Path | None, Option(help="Write a Parquet row with the top 100 before each watch.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="Write an HTML page that sets us beside trending and your order.")
    ] = None,
    score_from: Annotated[str | None, Option(metavar="TS", help="Measures and files start at this time.")] = None,
    freeze_at: Annotated[str | None, Option(metavar="TS", help="The models stop learning at this time.")] = None,
    join_window: JoinWindow = None,
    seed: Seed = None,
    encoding: Encoding = "utf-8-sig",
    config: Config = None,
) -> None:
    """Predict, then learn, over logs, and print quality and speed."""
    from streams.readers.log import data_files
    from watchnext import terminal
    from watchnext.settings import load_settings

    began = time.monotonic()
    settings = load_settings(config, join_window=join_window, seed=seed)
    start = 0 if score_from is None else moment(score_from, "--score-from")
    freeze = None if freeze_at is None else moment(freeze_at, "--freeze-at")
    _check_outputs([path for path in (predictions, recommendations, report) if path], data_files(files))
    problems = terminal.Problems()
    log = terminal.read_log(files, encoding, settings.feedback_names, problems, live=False)

    from watchnext.replay import Replay
    from watchnext.scoring import Scoring
    from watchnext.study import Study
    from watchnext.threads import use_threads

    def replayed(scoring: Scoring, freeze: int | None, description: str) -> Replay:
        with scoring, terminal.progress_bar() as bar:
            run = Replay(settings, scoring, freeze)
            run.partition.note(problems.count, {})
            run.run(bar.track(log, log.count, description=description))
        return run

    use_threads()
    scoring = (Study if report else Scoring)(start, predictions, recommendations, log.shown)
    summary = replayed(scoring, freeze, "Replaying").summary(time.monotonic() - began)
    terminal.print_table(summary)
    if report and isinstance(scoring, Study):
        from watchnext.report import render

        # The page sets an online run beside a frozen one, so the log is replayed again as the other of the two.
        other, frozen_at = Study(start, shown=log.shown), max(start, log.time_at(1 / 3)) if freeze is None else freeze
        again = replayed(other, frozen_at if freeze is None else None, "Replaying again, for the report")
        if freeze is not None:
            scoring, other, summary = other, scoring, again.summary(time.monotonic() - began)[:-1]
        report.write_text(render(scoring, other, frozen_at, summary), "utf-8")
        terminal.errors.print(f"The report is in {report}")


@app.command()
def send(
    files: Files,
    url: Annotated[str | None, Option(help="Of the service.", show_default="this machine, on the port")] = None,
    port: Annotated[int | None, Option(show_default="8000")] = None,
    kafka: Annotated[str | None, Option(help="Bootstrap servers; used unless --url or --port is given.")] = None,
    encoding: Encoding = "utf-8-sig",
    config: Config = None,
) -> None:
    """Send logs to a running service or to Kafka, in time order."""
    from watchnext import terminal
    from watchnext.send import send_to_kafka, send_to_service
    from watchnext.settings import load_settings

    settings = load_settings(config, port=port, kafka=kafka)
    problems, accepted = terminal.Problems(), 0
    log = terminal.read_log(files, encoding, settings.feedback_names, problems, live=True)
    with terminal.progress_bar() as bar:
        task = bar.add_task("Sending", total=log.count)
        direct = url or port or not settings.kafka
        service = url or f"http://127.0.0.1:{settings.port}"
        for count, reasons in (
            send_to_service(log, service, settings.header("send")) if direct else send_to_kafka(log, settings)
        ):
            accepted += count
            for reason in reasons:
                problems(reason)
            bar.advance(task, count + len(reasons))
    terminal.out.print(f"{accepted:,} events accepted, {problems.count:,} rejected")


@app.command()
def simulate(
    file: Annotated[Path, Argument(help="A new JSON Lines file.")],
    visits: Annotated[int, Option(min=1)] = 20_000,
    days: Annotated[int, Option(min=1, max=3650, help="The log covers this many days, up to yesterday.")] = 7,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Write a log of simulated viewers, to try `replay` and `send` on."""
    import msgspec

    from streams.events import wall_clock
    from watchnext.simulator import DAY, World

    stop = (wall_clock() // DAY - 1) * DAY
    start = stop - days * DAY
    with file.open("xb") as lines:
        lines.writelines(msgspec.json.encode(event) + b"\n" for event in World(seed, start).log(visits, start, stop))


@app.command()
def schema() -> None:
    """Print the events' JSON Schema."""
    from streams.events import json_schemas

    event, types = json_schemas("#/$defs")
    print(json.dumps({"$schema": "https://json-schema.org/draft/2020-12/schema", **event, "$defs": types}, indent=2))


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("watchnext").setLevel(logging.INFO)
    try:
        app(prog_name="watchnext")
    except (Refusal, OSError) as error:
        sys.exit(f"error: {error}")
