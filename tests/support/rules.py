"""Short ways to give an engine articles and rules."""

from nextread.engine.rules.rule import read_rule
from nextread.events.articles import ArticleRecord
from tests.support.engines import batch, view


def add(engine, action, **fields):
    rule = read_rule({"action": action, **fields}, engine.settings)
    engine.update_rules([rule])
    return engine.rules.get(rule.id)


def end(engine, rule):
    engine.update_rules([rule.ended_at(engine.now_ms(), "test")])


def describe(engine, **records):
    """`describe(engine, a={"tags": ("sport",)})`."""
    engine.update_articles([ArticleRecord("default", article, **fields) for article, fields in records.items()])


def read_in_order(engine, articles):
    """Make the first of them the most read, and so on."""
    ranked = enumerate(reversed(articles), 1)
    engine.process(batch([view(0, f"{article}-{n}", article) for times, article in ranked for n in range(times)]))
