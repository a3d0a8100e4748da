"""Keeps calls that block away from the loop."""

from collections.abc import Callable
from typing import Any

import gevent.util

from fanout.errors import UserError


def off_loop(function: Callable[..., Any], *args: Any) -> Any:
    """Run disk work in a real thread, where a slow disk holds up only the caller."""
    result = gevent.get_hub().threadpool.apply(
        gevent.util.wrap_errors((UserError,), function), args
    )
    if isinstance(result, UserError):
        raise result
    return result
