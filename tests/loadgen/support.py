import json

from tests.support.programs import fanout

FAULTS = ("failed", "dropped", "gaps", "lost_frames", "corrupt", "rebuffers", "starved")


def loadgen(url, flags, *more):
    """The exit status and the report."""
    result = fanout("loadgen", url, "--json", *flags.split(), *more)
    assert "Traceback" not in result.stderr, result.stderr
    return result.returncode, json.loads(result.stdout)


def faults(report):
    return {name: report[name] for name in FAULTS if report[name]}


def assert_refusal(result, cause):
    assert result.returncode
    assert cause in result.stderr
    assert len(result.stderr.splitlines()) == 1
