"""Finds the largest audience that breaks no threshold."""

from collections.abc import Callable

from loadgen.report import Capacity, Report, Trial

PRECISION = 0.1


def find_limit(trial: Callable[[int], Report], first: int, most: int) -> Report:
    """Double the audience until a trial fails, then halve the difference.

    Returns the report of the largest audience that passed, or else of the last trial.
    """
    trials: list[Trial] = []
    best: Report | None = None
    good, bad, viewers, is_server = 0, 0, first, False
    while True:
        report = trial(viewers)
        problems = [report.error] if report.error else []
        problems = report.invalid_reasons + problems + report.broken_thresholds
        if report.interrupted:
            problems = ["interrupted"]
        outcome = problems[0] if problems else "passed"
        trials.append(Trial(viewers, report.delay_p99_ms, not problems, outcome))
        if report.interrupted or (report.error and not report.joined):
            is_server = False
            break
        if problems:
            bad, is_server = viewers, report.valid
        else:
            good, best = viewers, report
        if good == most or (bad and bad - good <= max(1, PRECISION * good)):
            break
        viewers = (good + bad) // 2 if bad else min(most, 2 * good)
    result = best or report
    result.interrupted = report.interrupted
    result.capacity = Capacity(good, not is_server, trials)
    return result
