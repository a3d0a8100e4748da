"""The live display and the printed report."""

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from loadgen import summary
from loadgen.report import Report, report_of
from loadgen.run import Phase, Run
from loadgen.summary import Line

LABEL_WIDTH, BAR_WIDTH = 18, 40
LEVELS = "▁▂▃▄▅▆▇█"


def progress(run: Run) -> RenderableType:
    plan, totals, report = run.plan, run.totals, report_of(run)
    done, total, unit = {
        Phase.PUBLISHING: (run.on_air, plan.streams, "streams"),
        Phase.JOINING: (totals.watching, plan.viewers, "viewers"),
    }.get(run.phase, (totals.window.seconds, plan.duration, "s"))
    bar = Table.grid(padding=(0, 1))
    bar.add_row(ProgressBar(total, done, BAR_WIDTH), f"{done:,.0f} of {total:,g} {unit}")
    delays = [point.delay_p99_ms or 0 for point in totals.timeline[-BAR_WIDTH:]]
    top = max(delays, default=0)
    spark = "".join(LEVELS[round(delay / top * (len(LEVELS) - 1))] for delay in delays if top)
    table = _table([])
    table.add_row(run.phase.value.capitalize(), bar)
    table.add_row("Recent p99", Text.assemble((spark, "cyan"), f" up to {summary.ms(top)}"))
    return Group(Text(summary.title(report), "bold"), table, "", _table(summary.figures(report)))


def final(report: Report) -> RenderableType:
    figures, verdict = _table(summary.figures(report)), _table(summary.verdict(report))
    return Group(Text(summary.title(report), "bold"), figures, "", verdict)


def _table(lines: list[Line]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", min_width=LABEL_WIDTH, no_wrap=True)
    table.add_column(overflow="fold")
    for line in lines:
        table.add_row(Text(line.label), Text(line.text), style="red" if line.is_bad else None)
    return table
