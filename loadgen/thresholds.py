"""Limits on a report's figures, and the exit status."""

from loadgen.report import Report

Thresholds = dict[str, float]
"""By flag."""

FIGURES = {
    "--max-p99": ("delay_p99_ms",),
    "--max-join": ("join_p99_ms",),
    "--max-failed": ("failed",),
    "--max-dropped": ("dropped",),
    "--max-gaps": ("gaps",),
    "--max-corrupt": ("corrupt", "decode_errors"),
    "--max-rebuffers": ("rebuffers",),
}
FLAWLESS: Thresholds = {flag: 0 for flag, names in FIGURES.items() if "_ms" not in names[0]}
PASSED, FAILED, INVALID, INTERRUPTED = 0, 1, 3, 130


def broken(report: Report, thresholds: Thresholds) -> list[str]:
    found = []
    for flag, limit in thresholds.items():
        for name in FIGURES[flag]:
            if (value := getattr(report, name)) is None:
                found.append(f"{name} was not measured, so {flag} is not met")
            elif value > limit:
                found.append(f"{name} is {value:g}, over {flag} {limit:g}")
    return found


def exit_status(report: Report) -> int:
    if report.interrupted:
        return INTERRUPTED
    if report.error:
        return FAILED
    if not report.valid:
        return INVALID
    return FAILED if report.broken_thresholds else PASSED
