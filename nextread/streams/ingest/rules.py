"""The leader's decisions on commands about rules. The changelog gets whole rules, so all workers agree on the limit."""

from hashlib import blake2b
from typing import NamedTuple

from nextread.config.settings import Settings
from nextread.engine.rules.book import TOO_MANY, RuleBook
from nextread.engine.rules.commands import Add, Command, End, read_command
from nextread.engine.rules.rule import Rule
from nextread.errors import UserError
from nextread.events.records import BadRecord, parse_object, unframe
from nextread.streams.rejects import Fault


class Sent(NamedTuple):
    """A command, with its record's offset, time and value."""

    offset: int
    at_ms: int
    value: bytes | None
    command: Command


def decode_command(value: bytes, settings: Settings, position: str) -> Command | None:
    """None if the record is about no rule. A rule that has no id gets the same one however often it is read."""
    try:
        fields = parse_object(unframe(value))
    except BadRecord:
        return None
    try:
        return read_command(fields, settings, blake2b(position.encode(), digest_size=6).hexdigest())
    except UserError as error:
        raise BadRecord("bad_rule", str(error)) from None


def decide(book: RuleBook, source: str, commands: list[Sent], now_ms: int) -> tuple[list[Rule], list[Fault]]:
    """Return the rules to write to the changelog, and the commands that are refused."""
    decided: dict[str, Rule] = {}
    faults = []
    room = book.room(now_ms)
    for offset, at_ms, value, command in commands:
        match command:
            case Add(rule):
                if known := decided.get(rule.id) or book.get(rule.id):
                    decided[rule.id] = known
                elif room > 0:
                    decided[rule.id] = rule.made_at(at_ms)
                    room -= 1
                else:
                    faults.append(Fault("too_many_rules", TOO_MANY, source, offset, value))
            case End(rule_id, by):
                if known := decided.get(rule_id) or book.get(rule_id):
                    decided[rule_id] = known.ended_at(at_ms, by)
                    room += known.is_live(now_ms)
                else:
                    faults.append(Fault("bad_rule", f"No rule has the id {rule_id!r}.", source, offset, value))
            case _:
                decided = {rule.id: rule for rule in reversed(book.newest_first())} | decided
    return list(decided.values()), faults
