"""`nextread rules`."""

import getpass
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from nextread.cli.options import BrokerOption, ConfigOption, DataOption, JsonOption, WaitOption, deployment_settings
from nextread.cli.requests import choose_site, exit_unconfirmed, warn_of_unknown_site
from nextread.errors import UserError

if TYPE_CHECKING:
    from nextread.config.settings import Settings
    from nextread.engine.rules.commands import Command
    from nextread.engine.rules.rule import Rule


class Verb(StrEnum):
    """What the command does."""

    LIST = "list"
    PIN = "pin"
    BOOST = "boost"
    BURY = "bury"
    BLOCK = "block"
    END = "end"


def command(
    verb: Annotated[Verb, Argument(help="List the rules, add one with this action, or end one.")] = Verb.LIST,
    name: Annotated[str | None, Argument(metavar="ID|URL", help="The article; after `end`, the rule's id.")] = None,
    category: Annotated[str | None, Option("--category", metavar="C", help="In place of one article.")] = None,
    tag: Annotated[str | None, Option("--tag", metavar="T", help="In place of one article.")] = None,
    site: Annotated[str | None, Option("--site", metavar="S", help="By default, the URL's, or the only one.")] = None,
    placement: Annotated[str | None, Option("--placement", metavar="P", help="Only in this placement.")] = None,
    under: Annotated[
        str | None, Option("--under", metavar="FIELD=NAME", help="Only under article=ID, category=C or tag=T.")
    ] = None,
    start: Annotated[str | None, Option("--from", metavar="TIME", help="When it begins; by default, now.")] = None,
    duration: Annotated[str | None, Option("--for", metavar="DURATION", help="How long it holds, such as 2h.")] = None,
    until: Annotated[str | None, Option("--until", metavar="TIME", help="Such as 2024-05-01T18:00Z.")] = None,
    position: Annotated[int | None, Option("--position", metavar="N", help="A pin's place; 1 by default.")] = None,
    factor: Annotated[float | None, Option("--factor", metavar="X", help="A boost's; 2 by default.")] = None,
    note: Annotated[str | None, Option("--note", metavar="TEXT", help="Why.")] = None,
    by: Annotated[str | None, Option("--by", metavar="NAME", help="Who; by default, your user name.")] = None,
    ended: Annotated[bool, Option("--all", help="List also the rules that have ended.")] = False,
    json: JsonOption = False,
    broker: BrokerOption = None,
    data: DataOption = None,
    config: ConfigOption = None,
    wait: WaitOption = 30,
) -> None:
    """List, add and end editors' rules.

    For example: nextread rules block --tag tragedy --under tag=light --for 2d
    """
    from nextread.engine.rules.commands import End
    from nextread.events.site_names import SiteNames

    settings = deployment_settings(config, broker, data)
    site = site and SiteNames(settings).spelt(site)
    target = {"article": name, "category": category, "tag": tag}
    scope = {"placement": placement, "under": None if under is None else dict([under.partition("=")[::2]])}
    details = {"from": start, "for": duration, "until": until, "position": position, "factor": factor, "note": note}
    fields = {key: value for key, value in (target | scope | details).items() if value is not None}
    if verb == Verb.LIST:
        if fields:
            raise UserError("Listing takes only --site, --all and --json. To add a rule, begin with its action.")
        rules = _list(settings, site, ended, wait)
    elif verb == Verb.END:
        if not name or len(fields) > 1:
            raise UserError("Give only the id of the rule to end. `nextread rules` lists the ids.")
        rules = [rule for rule in _send(settings, End(name, by or getpass.getuser()), wait) if rule.id == name][-1:]
        if not (rules and rules[0].ended):
            raise UserError(f"No rule with the id {name!r} was ended. `nextread rules` lists the ids.")
    else:
        rules = [_add(settings, fields | {"action": verb.value, "by": by or getpass.getuser()}, site, wait)]
    _print(rules, json)


def _list(settings: "Settings", site: str | None, ended: bool, wait: int) -> list["Rule"]:
    from nextread.durations import wall_clock_ms
    from nextread.engine.rules.commands import Repeat

    latest = {rule.id: rule for rule in _send(settings, Repeat(), wait)}
    rules = [rule for rule in latest.values() if site in (None, rule.site) and (ended or rule.is_live(wall_clock_ms()))]
    return sorted(rules, key=lambda rule: -rule.made)


def _add(settings: "Settings", fields: dict[str, Any], site: str | None, wait: int) -> "Rule":
    from nextread.durations import wall_clock_ms
    from nextread.engine.rules.commands import Add
    from nextread.engine.rules.rule import read_rule
    from nextread.streams.tools.tail import recent_sites

    if not read_rule(fields, settings).is_live(wall_clock_ms()):
        raise UserError("The rule's end has already passed.")
    active = recent_sites(settings.kafka)
    named = fields.get("article") or fields.get("category") or fields["tag"]
    wanted = read_rule(fields, settings, site=site or choose_site(named, settings, active))
    warn_of_unknown_site(wanted.site, active)
    for rule in _send(settings, Add(wanted), wait):
        if rule.id == wanted.id:
            return rule
    raise UserError("The workers refused this rule. `nextread tail rejected` gives the reason.")


def _send(settings: "Settings", command: "Command", wait: int) -> list["Rule"]:
    from nextread.streams.tools.commands import send_about_rules

    rules = send_about_rules(settings, command, wait)
    if rules is None:
        exit_unconfirmed(wait, "Check that a worker runs; it will then act on the request.")
    return rules


def _print(rules: list["Rule"], json: bool) -> None:
    import msgspec

    from nextread.events.times import iso

    if not (rules or json):
        print("There are no rules.")
    for rule in rules:
        made = f"made {iso(rule.made)} by {rule.by!r}"
        ended = f"; ended {iso(rule.ended)} by {rule.ended_by!r}" if rule.ended else ""
        note = f"; {rule.note!r}" if rule.note else ""
        line = f"{rule.id}  on {rule.site!r}: {rule.in_words()} ({made}{ended}{note})"
        print(msgspec.json.encode(rule).decode() if json else line)
