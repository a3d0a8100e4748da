"""The `fanout` command. Each subcommand imports what it needs when it runs, to start quickly."""

import sys

import click

from fanout.cli import (
    credentials,
    drain,
    loadgen,
    operate,
    overrides,
    reload,
    serve,
    shell,
    upgrade,
)
from fanout.errors import UserError
from fanout.text import printable, without_queries

group = click.Group(
    help="A live-streaming server that you can see into.",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    commands=[
        serve.serve,
        credentials.key,
        credentials.token,
        operate.console,
        operate.top,
        operate.streams,
        operate.inspect,
        operate.profile,
        operate.kick,
        overrides.unblock,
        overrides.record,
        overrides.overrides,
        reload.reload,
        reload.rollback,
        upgrade.upgrade,
        drain.drain,
        shell.shell,
        loadgen.loadgen,
    ],
)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(group.main(sys.argv[1:] or ["--help"], standalone_mode=False))
    except UserError as error:
        sys.exit(f"fanout: {printable(str(error))}")
    except click.ClickException as error:
        print(f"fanout: {printable(without_queries(error.format_message()))}", file=sys.stderr)
        sys.exit(2)
    except click.Abort:
        sys.exit(130)
