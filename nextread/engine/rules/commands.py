"""What the `articles` topic may say about rules. They travel there so that no backlog of views can delay them."""

from collections.abc import Mapping
from typing import Any

import msgspec

from nextread.config.settings import Settings
from nextread.engine.rules.rule import Id, Rule, read_rule
from nextread.errors import UserError


class Add(msgspec.Struct):
    """A new rule."""

    rule: Rule


class End(msgspec.Struct, forbid_unknown_fields=True):
    """Ends the rule with this id."""

    end_rule: Id
    by: str = ""  # `Rule.ended_at` shortens it


class Repeat(msgspec.Struct):
    """Asks the leader to write all rules to the changelog again, where `nextread rules` reads them."""

    repeat_rules: bool = True


Command = Add | End | Repeat


def key_of(command: Command) -> bytes:
    """A rule and its end share a partition. With no slash, the key is no article's."""
    rule_id = command.rule.id if isinstance(command, Add) else command.end_rule if isinstance(command, End) else ""
    return f"rule:{rule_id}".encode()


def read_command(fields: Mapping[str, Any], settings: Settings, new_id: str) -> Command | None:
    """None if the record is about no rule."""
    if "rule" in fields:
        rule = fields["rule"]
        return Add(read_rule({"id": new_id} | rule if isinstance(rule, dict) else rule, settings))
    if "end_rule" in fields:
        try:
            return msgspec.convert(fields, End)
        except msgspec.ValidationError as error:
            raise UserError(f"The end of a rule is faulty: {error}.") from None
    return Repeat() if "repeat_rules" in fields else None
