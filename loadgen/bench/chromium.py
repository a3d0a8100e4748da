"""The system's Chromium, without a window."""

import contextlib
import shutil
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fanout.errors import UserError

if TYPE_CHECKING:
    from playwright.sync_api import Browser

FLAGS = ("--disable-gpu", "--disable-quic", "--no-proxy-server")


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    from playwright.sync_api import sync_playwright  # the other benchmarks run without it

    if (program := shutil.which("chromium")) is None:
        raise UserError("chromium is not installed")
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=FLAGS) as browser,
    ):
        yield browser
