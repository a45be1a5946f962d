"""How a tracker's events map to views."""

from typing import Literal

from nextread.config.section import Section

Paths = str | tuple[str, ...]
"""Where a field is: one path, or several, of which the first that has a value counts."""
Value = str | int | bool
Condition = dict[str, Value | tuple[Value, ...]]
"""Paths, each with the values that it may have. All must fit."""
Conditions = tuple[Condition, ...]
"""An event fits if it fits any of them."""
DateOrder = Literal["day_first", "month_first"]

PLACEHOLDERS = (
    *("0", "-1", "null", "none", "undefined", "unknown", "anonymous", "nan", "NaN", "na", "n/a", "#n/a"),
    *("(not set)", "[object Object]", "00000000-0000-0000-0000-000000000000"),
)


class Mapping(Section, frozen=True):
    """A format of your own. A key that is left out is taken from the format that it extends."""

    extends: str | None = None
    """The preset to start from. A table that has a preset's name extends that preset."""
    columns: tuple[str, ...] | None = None
    """The columns of delimited records that come with no header. Without it, records are JSON."""
    delimiter: str | None = None
    """The character between those columns; a tab by default. Any but a tab allows CSV's quotes."""

    views: Conditions | None = None
    """Which events are page views; all by default."""
    clicks: Conditions | None = None
    """Which events are clicks on a list."""
    shown: Conditions | None = None
    """Which events say that a block came into view. `list` and `items` say which."""
    goals: Conditions | None = None
    """Which events say that a goal was reached. `goal` names it."""
    consent_events: Conditions | None = None
    """Which events only tell a reader's choice. `refused` and `allowed` say what it was."""
    bots: Conditions | None = None
    """Which events the tracker flags as a bot's."""
    not_bots: Conditions | None = None
    """Which events are a reader's, whatever their user agent and `bots` say."""
    screens: Conditions | None = None
    """Which views are of an app's screens. One that names no article is ignored, not rejected."""
    not_articles: Conditions | None = None
    """Which page views are not of an article, whatever their URL."""
    refused: Conditions | None = None
    """Which events come from a reader who refused tracking."""
    allowed: Conditions | None = None
    """Which events come from a reader who allowed it."""
    identified: Conditions | None = None
    """Which events have a real reader's id even if it is one of `placeholders`."""

    site: Paths | None = None
    """The site's name."""
    site_from_host: bool | None = None
    """Use the URL's host to name the site: the one under `sites` that lists it, else `site`, else the host itself."""
    reader: Paths | None = None
    """The reader's id."""
    placeholders: tuple[str, ...] | None = None
    """Ids that stand for no reader, such as `0`, `null` and the all-zero UUID."""
    article: Paths | None = None
    """The article's id. Where there is none, the URL decides."""
    url: Paths | None = None
    """The page's URL."""
    landing_url: Paths | None = None
    """The URL as the reader opened it, where `url` is a canonical one. It is searched for `nr_list`."""
    clicked: Paths | None = None
    """In a click, the id or URL of the article clicked, where `article` and `url` are the page being left."""
    list: Paths | None = None
    """The id of the list that was clicked or shown."""
    items: Paths | None = None
    """The articles of a block that was shown, in their order: a list, or text in which commas divide them."""
    goal: Paths | None = None
    """The name of a goal."""
    ts: Paths | None = None
    """The time: a number since 1970, ISO 8601, or another usual spelling of a date."""
    received: Paths | None = None
    """The server's time. It replaces a `ts` that is more than a minute ahead of it."""
    sequence: Paths | None = None
    """The event's place among those that were sent with one time. It is added to the time as milliseconds."""
    time_unit: Literal["s", "ms", "us", "ns"] | None = None
    """The unit of numeric times. By default it is the one that puts the time between 1990 and 2099."""
    time_zone: str | None = None
    """The zone of times that name none, such as `Europe/Berlin`; UTC by default."""
    date_order: DateOrder | None = None
    """How to read a date such as `01/02/2024`, where no other date of its file shows the order."""
    id: Paths | None = None
    """The event's id, by which a repeat is known."""
    id_parts: tuple[str, ...] | None = None
    """Paths that together make an id, for events that have none."""
    title: Paths | None = None
    """The page's title."""
    category: Paths | None = None
    """The article's category."""
    device: Paths | None = None
    """The kind of device; read from the user agent where it is missing."""
    os: Paths | None = None
    """The operating system; read from the user agent where it is missing."""
    region: Paths | None = None
    """The reader's region or country."""
    referrer: Paths | None = None
    """The URL that the reader came from, or its kind."""
    user_agent: Paths | None = None
    """The browser's user agent, by which bots are known."""
