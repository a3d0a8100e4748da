"""One actor, its profile, and the supervision tree, as lines of text."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.text import Text

from console.columns import plain
from console.figures import clock, duration, size
from fanout.control.reports import Branch, Details, Line, Profile, Supervision
from fanout.text import counted, printable

HOT_LINES = 12
DOING = {
    "idle": "Between messages.",
    "running": "Running, innermost call last:",
    "waiting": "Waiting, innermost call last:",
    "stuck": "Stuck, and its worker with it. Innermost call last:",
}


def actor_lines(details: Details, profile: Sequence[Text] = ()) -> Iterator[Text]:
    row = details.actor
    yield plain(f"{row.id}  {row.title}", "bold")
    yield Text(
        f"mailbox {row.mailbox:,}   oldest {duration(row.mailbox_age)}   CPU {row.cpu:.1f}%   "
        f"{row.messages:,.0f} messages/s   holds {size(row.bytes)}"
    )
    for era, when in zip(reversed(details.eras), ("now", "before"), strict=False):
        code = f"v{era.version}" if era.version else "no handlers"
        errors = counted(era.errors, "error")
        yield Text(f"{when:<6}  {code}: CPU {era.cpu:.1f}%, {errors}, over {duration(era.seconds)}")
    if profile:
        yield from _heading("Profile")
        yield from profile
    yield from _heading("Stack")
    yield Text(DOING[details.doing])
    yield from (_place(line, "  ") for line in details.stack)
    if details.cpu_by_stream:
        yield from _heading("CPU by stream")
        yield from (plain(f"{cpu:5.1f}%  {name}") for name, cpu in details.cpu_by_stream.items())
    if details.doing == "stuck":
        return
    yield from _heading("Mailbox")
    for mail in details.mail:
        frames = f" with {mail.weight:,} frames" if mail.weight != mail.count else ""
        yield plain(f"{mail.count:,} x {mail.type}{frames}, the oldest {duration(mail.oldest)}")
    if not details.mail:
        yield Text("Empty.")
    yield from _heading("State")
    yield from (plain(f"{name} = {value}") for name, value in details.state.items())


def profile_lines(profile: Profile) -> Iterator[Text]:
    """Each line's share of the time, by itself and with what it calls."""
    total = profile.samples or 1
    own: Counter[Line] = Counter()
    within: Counter[Line] = Counter()
    for count in profile.stacks:
        own[count.stack[-1]] += count.samples
        within.update(dict.fromkeys(count.stack, count.samples))
    waiting = sum(count.samples for count in profile.stacks if count.waiting)
    yield Text(
        f"{profile.samples} samples in {profile.seconds:g} s: "
        f"running in {(own.total() - waiting) / total:.0%}, waiting in {waiting / total:.0%}."
    )
    if own:
        yield Text(" SELF  TOTAL", "bold")
    for line in sorted(within, key=lambda line: (-own[line], -within[line]))[:HOT_LINES]:
        yield _place(line, f"{own[line] / total:5.0%}  {within[line] / total:5.0%}  ")


def folded_stacks(profile: Profile) -> Iterator[str]:
    """The input of flamegraph.pl and speedscope."""
    for count in profile.stacks:
        names = [*map(str, count.stack), *["(waiting)"] * count.waiting]
        yield printable(f"{';'.join(name.replace(';', ',') for name in names)} {count.samples}")


def supervision_lines(supervision: Supervision) -> Iterator[tuple[str, Text]]:
    """Each line with the id of its actor, if it has one."""
    yield "", Text("Recent crashes" if supervision.crashes else "No crashes.", "bold")
    for crash in supervision.crashes:
        yield "", plain(f"{clock(crash.time)}  {crash.id}  {crash.summary}", "red")
        places = [line for line in crash.traceback.splitlines() if line.startswith("  File ")]
        yield from (("", plain(f"        {place}", "dim")) for place in places[-1:])
    for tree in supervision.trees:
        yield from _branch_lines(tree, "", "")


def _branch_lines(branch: Branch, lead: str, indent: str) -> Iterator[tuple[str, Text]]:
    yield branch.id, Text.assemble((lead, "dim"), plain(branch.title), (f"  {branch.id}", "dim"))
    for child in branch.children:
        fork, rest = ("└─ ", "   ") if child is branch.children[-1] else ("├─ ", "│  ")
        yield from _branch_lines(child, indent + fork, indent + rest)


def _heading(title: str) -> Iterator[Text]:
    yield Text()
    yield Text(title, "bold cyan")


def _place(line: Line, lead: str) -> Text:
    folder = line.file.rpartition("/")[0]
    return Text.assemble(lead, plain(str(line)), plain(f"  {folder}", "dim"))
