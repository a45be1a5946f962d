"""What is an article, and who is a reader, on one site."""

import re

from nextread.config.section import Section

ID_PARAMETERS = (
    *("p", "id", "page_id", "post", "post_id", "postid", "article", "article_id", "articleid", "aid", "nid"),
    *("story", "story_id", "storyid", "news_id", "newsid", "item_id", "itemid", "content_id", "contentid"),
)


class Identity(Section, frozen=True):
    """The part of a site's settings that decides how its events are read."""

    hosts: tuple[str, ...] = ()
    """The hosts of the site's articles. A bare domain includes its subdomains. No other host's URL is listed."""
    app_ids: tuple[str, ...] = ()
    """What trackers call the site and its apps, such as Snowplow's `app_id`. Their events belong to this site."""
    article_pattern: str | None = None
    """A regular expression that is found in every article's path. Its first group, if any, is the article's id."""
    id_parameters: tuple[str, ...] = ID_PARAMETERS
    """The query parameters that tell articles apart, as in `?p=123`. If you set it, no other does."""
    require_consent: bool = False
    """Treat every reader as anonymous until they have allowed tracking."""

    def __post_init__(self) -> None:
        try:
            re.compile(self.article_pattern or "")
        except re.error as error:
            raise ValueError(f"article_pattern {self.article_pattern!r} is no regular expression: {error}") from None
