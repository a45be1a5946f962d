"""What is wrong now, told to the log once and to HTTP for as long as it lasts."""

import asyncio
import logging

from nextread.engine.metrics.activity import Activity

LOSS_ALARM_S = 3600
log = logging.getLogger("nextread")


class Alarms:
    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._timers: dict[str, asyncio.TimerHandle] = {}

    def ring(self, name: str, sentence: str) -> None:
        if name not in self._activity.alarms:
            log.error("Alarm %s: %s", name, sentence)
            if name == "write_refused":
                self._activity.incidents[name] += 1
        self._activity.alarms[name] = sentence

    def clear(self, name: str) -> None:
        if self._activity.alarms.pop(name, None):
            log.warning("Alarm %s is over.", name)

    def gap(self, sentence: str) -> None:
        """Records were lost."""
        self._activity.incidents["gap"] += 1
        self.loss("gap", sentence)

    def loss(self, name: str, sentence: str) -> None:
        """Nothing marks the end of a loss, so its alarm stays up long enough to be seen."""
        log.error("Alarm %s: %s", name, sentence)
        self._activity.alarms[name] = sentence
        if name in self._timers:
            self._timers[name].cancel()
        self._timers[name] = asyncio.get_running_loop().call_later(LOSS_ALARM_S, self.clear, name)
