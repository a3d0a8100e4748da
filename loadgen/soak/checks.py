"""Judges a soak's record."""

import re
import statistics
from typing import NamedTuple

from loadgen.messages import Incident
from loadgen.soak.excuses import excuse, was_killed
from loadgen.soak.record import Record, tallied

LONGEST_WAIT = 20_000
"""A healthy viewer with no newer frame for this long has lost them, though no gap shows."""
MEMORY_DRIFT = 0.1
ALARMING = re.compile(r"ERROR|CRITICAL|Traceback|Fatal Python error")
KILLED = re.compile(r"process (\d+) ended with signal 9\b")


class Check(NamedTuple):
    name: str
    summary: str
    faults: list[str]


def judge(record: Record, settled_at: float, round_length: float) -> list[Check]:
    return [
        _course(record),
        _frames(record),
        _decoding(record),
        _leak(record, "descriptors"),
        _leak(record, "actors"),
        _memory(record, settled_at, round_length),
        _log(record),
    ]


def _course(record: Record) -> Check:
    """The other checks prove nothing unless all this took place."""
    cut = [off for off in record.breaks if off.fault]
    events = {
        "joins": record.healthy.joined + record.impaired.joined,
        "leaves": record.healthy.left + record.impaired.left,
        "reconnects": len(record.breaks) - len(cut),
        "jumps in time": record.jumps,
        "reloads": record.reloads,
        "kills": len(record.kills),
        "publishers on a killed worker": sum(was_killed(off, record) for off in cut),
    }
    faults = [record.error] if record.error else []
    faults += [f"there were no {name}" for name, count in events.items() if not count]
    summary = ", ".join(f"{count:,} {name}" for name, count in events.items())
    own = f"the generator was at most {record.own_wait / 1000:.1f} s behind"
    return Check("Course", f"{summary}; {own}", faults)


def _frames(record: Record) -> Check:
    incidents = [incident for incident in record.incidents if incident.what != "undecodable"]
    excuses = [excuse(incident, record) for incident in incidents]
    unexcused = [each for each, why in zip(incidents, excuses, strict=True) if not why]
    faults = [_told(each, record) for each in unexcused]
    faults += [
        f"at {_seconds(off.at, record)} the publisher of {off.stream} was cut off: {off.fault}"
        for off in record.breaks
        if off.fault and not was_killed(off, record)
    ]
    if unexcused:
        faults.insert(0, tallied([f"{each.what}s over {each.protocol}" for each in unexcused]))
    wait = f"the longest wait for one was {record.longest_wait / 1000:.1f} s"
    if record.longest_wait > LONGEST_WAIT:
        faults.insert(0, f"a healthy viewer stopped getting frames: {record.longest_waiter}")
    excused = tallied([why for why in excuses if why]) or "nothing"
    return Check("Frames", f"{record.healthy.frames:,} checked; {wait}; excused: {excused}", faults)


def _decoding(record: Record) -> Check:
    pictures = {protocol: record.healthy.decoded.get(protocol, 0) for protocol in record.protocols}
    faults = [_told(each, record) for each in record.incidents if each.what == "undecodable"]
    faults += [f"nothing was decoded over {name}" for name, count in pictures.items() if not count]
    summary = ", ".join(f"{count:,} {name}" for name, count in pictures.items())
    return Check("Decoding", f"pictures: {summary}", faults)


def _leak(record: Record, what: str) -> Check:
    if record.after is None:
        return Check(what.capitalize(), "not counted", ["the soak did not reach its end"])
    before, after = getattr(record.before, what), getattr(record.after, what)
    faults = [
        f"{name}: {before.get(name, 0)} at the start, {after.get(name, 0)} at the end"
        for name in sorted(before.keys() | after.keys())
        if before.get(name) != after.get(name)
    ]
    summary = f"{sum(before.values())} at the start, {sum(after.values())} at the end"
    return Check(what.capitalize(), summary, faults)


def _memory(record: Record, settled_at: float, round_length: float) -> Check:
    """Each figure is the median of one whole round, so both cover the same events."""
    then, end = record.began + settled_at, record.memory[-1][0] if record.memory else 0
    if end - round_length / 2 < then:
        return Check(
            "Memory", f"not judged in a run of under {settled_at / 1000:g} s and a round", []
        )

    def median(name: str, until: float) -> float:
        rows = [row for at, row in record.memory if until - round_length <= at <= until]
        return statistics.median(row[name] for row in rows)

    lines, faults = [], []
    for name in record.memory[-1][1]:
        early, late = median(name, then), median(name, end)
        lines.append(f"{name} {early:.1f} to {late:.1f} MB ({late / early - 1:+.1%})")
        if abs(late - early) > MEMORY_DRIFT * early:
            faults.append(lines[-1])
    return Check("Memory", f"from {settled_at / 1000:g} s to the end: {', '.join(lines)}", faults)


def _log(record: Record) -> Check:
    killed, lines = {str(kill.pid) for kill in record.kills}, record.log.splitlines()
    faults = [
        line
        for line in filter(ALARMING.search, lines)
        if not ((found := KILLED.search(line)) and found[1] in killed)
    ]
    if not record.has_survivor:
        faults.append("the worker that was never killed has been replaced")
    return Check("Crashes", f"{len(lines):,} lines of log read", faults)


def _told(incident: Incident, record: Record) -> str:
    viewer = f"{incident.habit.value} {incident.protocol} viewer of {incident.stream}"
    since = f"since {_seconds(incident.dialled, record)}"
    text = incident.text
    if gap := incident.gap:
        text += f" on track {gap.kind}, after one sent at {_seconds(gap.after, record)}"
    return f"at {_seconds(incident.at, record)}, {incident.what} for a {viewer} {since}: {text}"


def _seconds(time: float, record: Record) -> str:
    return f"{(time - record.began) / 1000:.2f} s"
