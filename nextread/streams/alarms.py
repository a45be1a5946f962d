"""What is wrong now, told to the log once and to HTTP for as long as it lasts. No alarm steers the worker."""

import asyncio
import logging
import sys
from collections import defaultdict
from typing import Protocol

from nextread.engine.metrics.activity import Activity
from nextread.errors import UserError

LOSS_ALARM_S = 3600
logger = logging.getLogger("nextread")


class Alarms(Protocol):
    """Where trouble is reported. An alarm lasts until each `owner` that rang it has cleared it."""

    def ring(self, name: str, sentence: str, owner: object = None) -> None: ...

    def clear(self, name: str, owner: object = None) -> None: ...

    def loss(self, name: str, sentence: str) -> None:
        """Something was lost for good."""


class WorkerAlarms:
    """Alarms for the log, the status page and Prometheus."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._causes: defaultdict[str, dict[object, str]] = defaultdict(dict)
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def ring(self, name: str, sentence: str, owner: object = None) -> None:
        if not self._causes[name]:
            logger.error("Alarm %s: %s", name, sentence)
            if name == "write_refused":
                self._activity.incidents[name] += 1
        self._causes[name][owner] = sentence
        self._activity.alarms[name] = sentence

    def clear(self, name: str, owner: object = None) -> None:
        causes = self._causes[name]
        if causes.pop(owner, None) is None:
            return
        if causes:
            self._activity.alarms[name] = next(iter(causes.values()))
        else:
            del self._activity.alarms[name]
            logger.warning("Alarm %s is over.", name)

    def loss(self, name: str, sentence: str) -> None:
        """Nothing marks the end of a loss, so its alarm stays up long enough to be seen."""
        self._causes[name].clear()  # each loss is logged
        self.ring(name, sentence)
        if name == "gap":
            self._activity.incidents[name] += 1
        if name in self._timers:
            self._timers[name].cancel()
        self._timers[name] = asyncio.get_running_loop().call_later(LOSS_ALARM_S, self.clear, name)


class FatalAlarms:
    """Alarms for a command, which someone is waiting for."""

    def ring(self, name: str, sentence: str, owner: object = None) -> None:
        if name != "throttled":
            raise UserError(f"{sentence} What was written before stays." if name == "write_refused" else sentence)

    def clear(self, name: str, owner: object = None) -> None:
        pass

    def loss(self, name: str, sentence: str) -> None:
        print(f"Warning: {sentence}", file=sys.stderr)
