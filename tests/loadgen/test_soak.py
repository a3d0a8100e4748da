import subprocess
import sys

import pytest
from msgspec.structs import replace

from loadgen.messages import Call, Counts, Gap, Habit, Incident, OffAir, OnAir
from loadgen.soak.checks import judge
from loadgen.soak.record import Census, Kill, Record

KILL = 50_000
IDLE = Census({"worker 0": 12}, {"writer": 2})
KILLED = "12:00:00 ERROR worker 1 crashed: process 77 ended with signal 9"
DROP = Incident(
    "drop", "closed", KILL + 9, "live/a", "rtmp", Habit.NORMAL, 10, [Call(1935, 40, 10)]
)
GAP = replace(DROP, what="gap", calls=[Call(1935, 41, 10)], gap=Gap(9, KILL - 90, 495, 500))
BEHIND = replace(
    GAP, protocol="hls", calls=DROP.calls + GAP.calls, gap=Gap(9, KILL - 5000, 370, 500)
)
MISSING = replace(GAP, what="failure", text="the server said HTTP 404", dialled=20_100, at=20_105)


def failed_checks(*incidents, **changes):
    record = Record(
        ["rtmp"],
        began=0,
        before=IDLE,
        after=IDLE,
        healthy=Counts(joined=9, left=1, decoded={"rtmp": 5}),
        incidents=list(incidents),
        airings=[
            OffAir("live/a", 20_000, ""),
            OnAir("live/a", 21_000, {8: 300, 9: 200}),
            OffAir("live/a", KILL + 5, "closed"),
            OnAir("live/a", KILL + 900, {8: 700, 9: 500}),
        ],
        kills=[Kill(KILL - 20, KILL, 77, {(1935, 40)}, {"live/a"})],
        jumps=1,
        reloads=1,
        memory=[(at * 60_000, {"survivor": 50 + at / 10}) for at in range(31)],
        log=KILLED,
    )
    checks = judge(replace(record, **changes), settled_at=300_000, round_length=60_000)
    return [check.name for check in checks if check.faults]


@pytest.mark.alone
def test_a_short_soak_passes():
    flags = "--minutes 0.2 --kill-every 12 --viewers 200"
    command = [sys.executable, "-m", "loadgen.soak", *flags.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "viewers on a killed worker" in result.stdout


def test_what_a_kill_or_a_reconnect_must_cost_is_excused():
    frozen = replace(GAP, what="drop", habit=Habit.FROZEN)
    skip = replace(GAP, habit=Habit.SLOW, stream="live/b")
    on_its_way = replace(GAP, what="failure", dialled=KILL - 5)
    assert failed_checks(DROP, GAP, MISSING, frozen, skip, on_its_way, BEHIND) == []


def test_a_break_just_before_the_kill_does_not_count_as_lost_time():
    airings = [
        OffAir("live/a", KILL - 1800, ""),
        OnAir("live/a", KILL - 300, {8: 690, 9: 495}),
        OffAir("live/a", KILL + 5, "closed"),
        OnAir("live/a", KILL + 900, {8: 700, 9: 500}),
    ]
    assert failed_checks(replace(GAP, gap=Gap(9, KILL - 1800, 495, 500)), airings=airings) == []
    early = replace(GAP, gap=Gap(9, KILL - 1840, 494, 500))
    assert failed_checks(early, airings=airings) == ["Frames"]


@pytest.mark.parametrize(
    "incident",
    [
        pytest.param(replace(DROP, calls=GAP.calls), id="dropped by the survivor"),
        pytest.param(replace(DROP, calls=GAP.calls, habit=Habit.SLOW), id="slow and dropped"),
        pytest.param(replace(DROP, at=KILL - 900), id="dropped before the kill"),
        pytest.param(replace(DROP, calls=[Call(1935, 40, KILL + 1)]), id="a port used again"),
        pytest.param(replace(DROP, calls=DROP.calls + GAP.calls, at=KILL * 2), id="long back"),
        pytest.param(replace(DROP, what="corrupt", habit=Habit.SLOW), id="damage"),
        pytest.param(replace(GAP, what="failure", stream="live/b"), id="a join elsewhere"),
        pytest.param(replace(GAP, stream="live/b"), id="a gap in another stream"),
        pytest.param(replace(GAP, gap=Gap(9, KILL - 900, 470, 500)), id="lost before the kill"),
        pytest.param(replace(GAP, gap=Gap(9, KILL - 90, 495, 560)), id="lost after the return"),
        pytest.param(replace(GAP, gap=Gap(9, 19_990, 199, 200)), id="lost in a reconnect"),
        pytest.param(replace(BEHIND, calls=GAP.calls), id="segments lost on the survivor"),
        pytest.param(replace(BEHIND, gap=Gap(9, KILL - 9000, 270, 500)), id="fetched long ago"),
        pytest.param(replace(MISSING, dialled=30_000, at=30_005), id="missing while on air"),
        pytest.param(replace(MISSING, text="the server said HTTP 503"), id="refused"),
    ],
)
def test_any_other_loss_fails_the_soak(incident):
    assert failed_checks(incident) == ["Frames"]


@pytest.mark.parametrize(
    ("check", "changes"),
    [
        ("Course", {"reloads": 0}),
        ("Course", {"error": "the server has stopped"}),
        ("Frames", {"longest_wait": 21_000}),
        ("Decoding", {"incidents": [replace(DROP, what="undecodable")]}),
        ("Decoding", {"protocols": ["rtmp", "hls"]}),
        ("Descriptors", {"after": replace(IDLE, descriptors={"worker 0": 13})}),
        ("Actors", {"after": replace(IDLE, actors={"writer": 2, "viewer": 1})}),
        ("Memory", {"memory": [(at * 60_000, {"survivor": 50 + at / 4}) for at in range(31)]}),
        ("Crashes", {"log": KILLED.replace("77", "78")}),
        ("Crashes", {"log": "12:00:00 ERROR viewer crashed on Lend: KeyError"}),
        ("Crashes", {"has_survivor": False}),
    ],
)
def test_each_check_can_fail(check, changes):
    assert failed_checks(**changes) == [check]
