import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FANOUT = str(Path(sys.executable).with_name("fanout"))


def need(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def fanout(*arguments, timeout=60, **options):
    command = [FANOUT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
