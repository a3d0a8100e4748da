"""Carries out `fanout loadgen`, from a plan to an exit status."""

import signal
import sys
import threading
from pathlib import Path

import msgspec
from rich.console import Console
from rich.live import Live

from fanout.errors import UserError
from loadgen import capacity, display, page
from loadgen.plan import Plan, make_clip
from loadgen.report import Report, report_of
from loadgen.run import Run
from loadgen.thresholds import FLAWLESS, Thresholds, broken, exit_status

SEARCH_THRESHOLDS = FLAWLESS | {"--max-p99": 1000}


def main(
    plan: Plan,
    source: Path | int | None,
    thresholds: Thresholds,
    search_up_to: int | None,
    as_json: bool,
    html: Path | None,
) -> int:
    plan.check()
    if html is not None:
        _write(html, "", "a")  # a wrong path should not show only after the run
    interrupted = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())
    if search_up_to is not None:
        thresholds = SEARCH_THRESHOLDS | thresholds
    screen = Console(stderr=True)
    with Live(console=screen, auto_refresh=False, transient=True) as live:
        if source is not None:
            live.update("Preparing the clip", refresh=True)
            plan = msgspec.structs.replace(plan, clip=make_clip(source))

        def show(run: Run) -> None:
            if screen.is_terminal:
                live.update(display.progress(run), refresh=True)

        def trial(viewers: int) -> Report:
            run = Run(msgspec.structs.replace(plan, viewers=viewers), show, interrupted.is_set)
            run.execute()
            report = report_of(run)
            report.broken_thresholds = broken(report, thresholds)
            return report

        if search_up_to is None:
            report = trial(plan.viewers)
        else:
            report = capacity.find_limit(trial, plan.viewers, min(search_up_to, plan.most_viewers))
    if as_json:
        sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    elif report.joined or not report.error:
        Console().print(display.final(report))
    if html is not None:
        _write(html, page.render(report), "w")
    if report.error and not report.interrupted:
        raise UserError(report.error)
    return exit_status(report)


def _write(path: Path, text: str, mode: str) -> None:
    try:
        with path.open(mode, encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
