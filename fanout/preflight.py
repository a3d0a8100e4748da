"""Proves that the installed code can be imported, and prints the version of its state."""

import fanout.master.admin
import fanout.master.main
import fanout.worker.main  # noqa: F401
from fanout.upgrade.state import VERSION

print(VERSION)
