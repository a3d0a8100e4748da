"""A worker process. The master runs `python -m fanout.worker NUMBER FD BOARD`.

Standard input is its link, FD is where it says what it is stuck in, and BOARD is shared memory.
"""

from fanout.patching import patch

patch()  # before anything else is imported

import sys  # noqa: E402

from fanout.handlers.output import output_logged  # noqa: E402
from fanout.worker.main import run  # noqa: E402

with output_logged():
    sys.exit(run(*map(int, sys.argv[1:])))
