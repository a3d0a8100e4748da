import json
import os
import sys
from typing import Any

import click

from fanout.cli.options import given, with_settings
from fanout.config import OPTIONS


@click.command
@with_settings(*OPTIONS)
def serve(**flags: Any) -> None:
    """Run the server.

    Each flag is also a FANOUT_* variable and a line in the config file.
    """
    # The main process has no use for this one's imports.
    os.execv(sys.executable, [sys.executable, "-P", "-m", "fanout.root", json.dumps(given(flags))])
