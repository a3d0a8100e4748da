"""Deep-copies `stream.state` in time slices, so that other actors run during a large copy."""

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any

from actors import breathe
from actors.watchdog import Watchdog

IMMUTABLE_TYPES = frozenset({type(None), bool, int, float, complex, str, bytes, frozenset})
MAPPING_TYPES = frozenset({dict, Counter, OrderedDict, defaultdict})
ITEMS_PER_CHECK = 256
"""How many items are copied between two checks of the time slice."""


class StateCopier:
    """Makes one copy. The original may change meanwhile: each container is read atomically."""

    def __init__(self, watchdog: Watchdog) -> None:
        self._watchdog, self._item_count = watchdog, 0
        self._copies: dict[int, Any] = {}
        self._originals: list[Any] = []
        """Keeps the ids in `_copies` from being reused."""

    def copy_value(self, value: Any) -> Any:
        """Raises whatever `copy.deepcopy` raises for a value that is not plain data."""
        value_type, copies = type(value), self._copies
        if value_type in IMMUTABLE_TYPES:
            return value
        if id(value) in copies:
            return copies[id(value)]
        self._originals.append(value)
        if value_type in MAPPING_TYPES:
            result = copies[id(value)] = value.copy()
            for key, item in self._iterate_in_slices(result.items()):
                if type(item) not in IMMUTABLE_TYPES:
                    result[key] = self.copy_value(item)
        elif value_type is list or value_type is deque:
            result = copies[id(value)] = [] if value_type is list else deque(maxlen=value.maxlen)
            result.extend(map(self.copy_value, self._iterate_in_slices(list(value))))
        elif value_type is tuple:
            result = tuple(map(self.copy_value, self._iterate_in_slices(value)))
        elif value_type is set:
            result = value.copy()
        else:  # this may run the handlers' own code, such as a __deepcopy__
            result = self._watchdog.call(copy.deepcopy, value, copies)
        return copies.setdefault(id(value), result)

    def _iterate_in_slices[T](self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self._item_count += 1
            if not self._item_count % ITEMS_PER_CHECK:
                breathe()
            yield item
