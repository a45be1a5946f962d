"""All rules, live and past, with their figures."""

from collections.abc import Iterator

import msgspec

from nextread.engine.rules.rule import MAX_LIVE, Rule

KEPT = 2 * MAX_LIVE  # past that, the oldest of the rules that have ended are forgotten
_RULES_A_CHUNK = 1_000
TOO_MANY = f"There are {MAX_LIVE:,} live rules, which is the limit. End some first."


class Figures(msgspec.Struct, array_like=True):
    """The blocks seen that a rule changed, and the clicks on them."""

    blocks: int = 0
    clicks: int = 0


class RuleBook:
    """A rule never changes, except that it ends. So a repeat of an old record undoes nothing."""

    def __init__(self) -> None:
        self._rules: dict[str, Rule] = {}  # the oldest first
        self.figures: dict[str, Figures] = {}
        self.changes = 0
        self.has_undated = False

    def get(self, rule_id: str) -> Rule | None:
        return self._rules.get(rule_id)

    def newest_first(self) -> list[Rule]:
        return list(reversed(self._rules.values()))

    def room(self, now_ms: int) -> int:
        """How many more rules may be live."""
        return MAX_LIVE - sum(rule.is_live(now_ms) for rule in self._rules.values())

    def update(self, rule: Rule, now_ms: int) -> None:
        """`now_ms` is 0 where time is the events' own and there has been none."""
        known = self._rules.get(rule.id)
        if known and (known.ended is not None or rule.ended is None):
            return
        self._rules[rule.id] = rule.made_at(now_ms)
        self.figures.setdefault(rule.id, Figures())
        self.has_undated |= not (rule.made or now_ms)
        self.changes += 1
        if len(self._rules) > KEPT and (old := next((r for r in self._rules.values() if not r.is_live(now_ms)), None)):
            del self._rules[old.id], self.figures[old.id]

    def start_clock(self, now_ms: int) -> None:
        """Rules that came before the first event count as made at its time."""
        self._rules = {rule.id: rule.made_at(now_ms) for rule in self._rules.values()}
        self.has_undated = False
        self.changes += 1

    def save(self) -> Iterator[bytes]:
        pairs = [(rule, self.figures[rule.id]) for rule in self._rules.values()]
        for start in range(0, len(pairs), _RULES_A_CHUNK):
            yield msgspec.msgpack.encode(pairs[start : start + _RULES_A_CHUNK])

    def load(self, chunk: bytes) -> None:
        for rule, figures in msgspec.msgpack.decode(chunk, type=list[tuple[Rule, Figures]]):
            self.update(rule, 0)
            self.figures[rule.id] = figures
