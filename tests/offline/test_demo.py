import pytest

from nextread.config.settings import Settings
from nextread.config.sites import Experiment, Site, Variant
from nextread.durations import HOUR_MS
from nextread.engine.engine import Engine
from nextread.engine.replicated_batch import ReplicatedBatch
from nextread.events.kinds import Kind
from nextread.offline.simulation import SHORTEST_READ_MS, START_MS, Newsroom
from tests.support.simulated import views_of

TRIAL = Experiment("trial", {"widget": Variant(control=True), "ours": Variant()})
SETTINGS = Settings(models=("transitions",), site=Site(experiment=TRIAL))


class Recording(Engine):
    def __init__(self):
        super().__init__(SETTINGS)
        self.lessons, self.clicks = [], 0

    def process(self, views):
        answers = super().process(views)
        self.lessons.append(answers.replicated().pack())
        self.clicks += int((views.rows["kind"] == Kind.CLICK).sum())
        return answers


@pytest.fixture(scope="module")
def engine():
    engine = Recording()
    newsroom = Newsroom()
    position = 1
    while newsroom.now_ms < START_MS + 2 * HOUR_MS:
        traffic = newsroom.advance(SHORTEST_READ_MS)
        engine.update_articles(traffic.articles)
        if traffic.events:
            newsroom.show_records(engine.process(views_of(traffic.events, position)).records()[1])
            position += len(traffic.events)
    return engine


def test_readers_who_get_better_lists_click_more_and_the_experiment_says_so(engine):
    [report] = engine.experiments.report()
    control, ours = report.variants
    assert control.clicks > 0
    assert control.clicks + ours.clicks == engine.clicks
    assert ours.clicks_per_view_difference.low > 0
    assert not report.split_is_off


def test_a_worker_that_only_follows_and_restarts_midway_reports_the_same(engine):
    follower, restarted = Engine(SETTINGS), Engine(SETTINGS)
    for lesson in engine.lessons[:200]:
        follower.apply(ReplicatedBatch.unpack(lesson))
    restarted.restore(follower.snapshot())
    for lesson in engine.lessons[200:]:
        restarted.apply(ReplicatedBatch.unpack(lesson))
    assert restarted.experiments.report() == engine.experiments.report()
