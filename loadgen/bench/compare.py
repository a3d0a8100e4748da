"""Each installed server under each RTMP load."""

import functools
import sys

from fanout.errors import UserError
from loadgen.bench import figures
from loadgen.bench.servers import SERVERS
from loadgen.bench.trial import LOADS, Result, measure, set_core_aside
from loadgen.plan import make_clip


def measure_all(names: set[str]) -> dict[str, list[Result]]:
    """`names` may pick loads and servers. Each table is printed when it is ready."""
    if unknown := names - {*LOADS, *SERVERS}:
        raise UserError(f"{min(unknown)!r} is not one of {', '.join([*LOADS, *SERVERS])}")
    wanted = [name for name in SERVERS if name in names] or list(SERVERS)
    servers = [name for name in wanted if SERVERS[name].is_installed]
    missing = f"not installed: {', '.join(name for name in wanted if name not in servers)}"
    if not servers:
        raise UserError(missing)
    if servers != wanted:
        print(missing, file=sys.stderr)
    results: dict[str, list[Result]] = {}
    core, clip_at = set_core_aside(), functools.cache(make_clip)
    print(figures.machine())
    for name in [name for name in LOADS if name in names] or LOADS:
        load, rows = LOADS[name], results.setdefault(name, [])
        for server in servers:
            print(f"{name}: {server}", file=sys.stderr)
            rows.append(measure(server, SERVERS[server], load, clip_at(load.kbit), core))
        print(f"\n{figures.table(name, rows)}", flush=True)
    return results
