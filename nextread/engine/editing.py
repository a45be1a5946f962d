"""The engine's side of editors' rules: it keeps the book, the kernels' tables and the rules' figures in step."""

from nextread.config.settings import MAX_TOP, Settings
from nextread.engine.article_index import ArticleIndex
from nextread.engine.catalogue import Catalogue
from nextread.engine.requests import Request, RequestHandler
from nextread.engine.rules.book import RuleBook
from nextread.engine.rules.effects import Effects
from nextread.engine.rules.search import Unfinished
from nextread.engine.rules.tables import RuleTables
from nextread.engine.state import State
from nextread.engine.why import Inquiry


class Editing:
    """While the book is empty, the engine calls nothing here."""

    def __init__(
        self, state: State, index: ArticleIndex, catalogue: Catalogue, requests: RequestHandler, settings: Settings
    ) -> None:
        self._requests = requests
        self.book = RuleBook()
        self.tables = RuleTables(state, index, catalogue, self.book)
        self.effects = Effects(state, catalogue, self.book, self.tables, settings, self._plain_list)
        self.inquiry = Inquiry(state, index, catalogue, self.tables, requests)

    def _plain_list(self, site: str, page: str, placement: str | None, length: int) -> list[str]:
        request = Request(site=site, article=page, placement=placement, n=min(length, MAX_TOP), with_rules=False)
        try:
            return [item.article for item in self._requests.recommend(request).items]
        except Unfinished:  # the stream must not wait for an estimate
            return []
