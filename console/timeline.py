"""The moments that the console knows, and which of them it shows."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable

from fanout.control.reports import Moment

KEPT = 1200
"""More than the server keeps, so that what is being read does not slip away."""


class Timeline:
    def __init__(self) -> None:
        self._moments: deque[Moment] = deque(maxlen=KEPT)
        self.latest_time = 0.0
        self.rewound: Moment | None = None

    def extend(self, moments: Iterable[Moment]) -> None:
        for moment in moments:
            if moment.time > self.latest_time:
                self._moments.append(moment)
                self.latest_time = moment.time

    def leading_up(self, count: int) -> list[Moment]:
        end = min(len(self._moments), self._position() + 1)
        return [self._moments[at] for at in range(max(0, end - count), end)]

    def step(self, seconds: int) -> None:
        """Stepping past the newest moment returns to the present."""
        at = max(0, self._position() + seconds)
        self.rewound = self._moments[at] if at < len(self._moments) else None

    def back_to_trouble(self) -> bool:
        """Go to the last second of the previous run of diagnoses."""
        troubles = [{found.trouble for found in moment.diagnoses} for moment in self._moments]
        at = self._position() - 1
        while self.rewound and at >= 0 and troubles[at] == troubles[at + 1]:
            at -= 1
        while at >= 0 and not troubles[at]:
            at -= 1
        if at >= 0:
            self.rewound = self._moments[at]
        return at >= 0

    def _position(self) -> int:
        if self.rewound is None:
            return len(self._moments)
        return bisect_left(self._moments, self.rewound.time, key=lambda moment: moment.time)
