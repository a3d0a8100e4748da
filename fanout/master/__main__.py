"""The master process. Its arguments are the flags, as JSON, and `run`'s descriptors."""

from fanout.patching import patch

patch()  # before anything else is imported

import json  # noqa: E402
import sys  # noqa: E402

from fanout.master.main import run  # noqa: E402

sys.exit(run(json.loads(sys.argv[1]), *map(int, sys.argv[2:])))
