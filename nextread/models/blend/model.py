"""How the parts of `blend` make a list and learn from its outcome.

counts ─► retrieval ─► pre-ranker ─► candidates ─► features ─► net ─► click stage ─► list
"""

from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np

from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.structs import Ints, Layout, Longs, Record, Records
from nextread.models.blend import saving, sharing
from nextread.models.blend.candidates import MOST_CANDIDATES, Candidates, choose_candidates
from nextread.models.blend.clicks.stage import ClickStage, is_active, rescore, take_feedback
from nextread.models.blend.embeddings import Embeddings, embed_reader, list_sources, match
from nextread.models.blend.feature_table import CANDIDATE_FEATURES, SUBJECTS
from nextread.models.blend.feature_values import Evidence, clear_trail, mark_trail
from nextread.models.blend.features import Features, choose_rows, write_features
from nextread.models.blend.net import Net, forward, softmax, train
from nextread.models.blend.pending import (
    PendingExamples,
    begin_example,
    draw_case,
    find_example,
    keep_features,
    note_case,
    note_labelled,
    prefetch_features,
    recall_features,
    take_labelled,
)
from nextread.models.blend.pre_ranker import distil, pre_rank
from nextread.models.blend.reasons import Reasons
from nextread.models.blend.retrieval import Retrieved, retrieve
from nextread.models.blend.sharing import teach_embeddings
from nextread.models.blend.subjects import Subjects, write_subjects
from nextread.models.blend.tables import Tables, is_quiet
from nextread.models.blend.weights import AVERAGE, CONTEXT_SLOTS, GRADIENT, LATEST, LAYOUT, first_weights
from nextread.models.model import Hooks, Model, Options, SharedExamples
from nextread.store.counts import Counts
from nextread.store.lists import place_scored
from nextread.store.similarity import Similarity, open_site
from nextread.store.visit import CONTEXT_FIELDS, Visit

# A site's net and pre-ranker learn from all of its first cases, and later from one list in so many.
_EAGER_CASES = 20_000
_RELEARNING_CASES = 5_000  # the same after an upgrade that changed what the pre-ranker reads
_LISTS_A_NET_EXAMPLE = 3
_LISTS_A_DISTILLATION = 9
_NARROWING_CASES = 45_000  # until then, the pre-ranker cannot tell how few candidates a list needs
# A quiet site's net learns from every case, and after each from so many earlier ones again.
_REHEARSALS = 2
# Where the match is mere noise, the net learns to subtract it, and the embeddings grow to make up for that. With no
# bound on what the net sees of it, the two can drive each other up for ever.
_MOST_MATCH = np.float32(4)
_PRE_RANKER_START = LAYOUT.starts().pre_ranker
_SIZE = LAYOUT.starts().end
_COLUMNS = len(CANDIDATE_FEATURES)


@inline
def _has_settled(model: "Blend", site: int) -> bool:
    return bool(model.cases[site] >= max(_EAGER_CASES, model.relearns_until[site]))


@inline
def _shortlist(model: "Blend", example: Record, visit: Visit) -> None:
    retrieved = model.retrieved
    candidates = model.candidates
    embeddings = model.embeddings
    example.source_count = list_sources(visit, example.sources, example.weights)
    reader = embed_reader(embeddings, example.sources[: example.source_count], example.weights)
    retrieve(retrieved, model.tables, visit)
    pre_ranker = model.weights[visit.site, AVERAGE, _PRE_RANKER_START:]
    pre_rank(retrieved, model.evidence, embeddings, reader, pre_ranker, visit, candidates.scores)
    is_trusted = model.cases[visit.site] >= _NARROWING_CASES and _has_settled(model, visit.site)
    may_narrow = is_trusted and not is_active(model.clicks, visit)  # that stage can lift an article from far below
    choose_candidates(candidates, retrieved, model.tables, model.subjects.similarity, visit, may_narrow)
    match(embeddings.averages, reader, candidates.articles[: candidates.count], candidates.matches)
    for at in range(candidates.count):
        candidates.matches[at] = min(max(candidates.matches[at], -_MOST_MATCH), _MOST_MATCH)


@inline
def _keep_example(model: "Blend", example: Record, visit: Visit) -> None:
    """Keep what `_reward` will need. The pre-ranker needs no outcome, and learns at once."""
    candidates = model.candidates
    logits = model.net.scores
    sets = model.weights[visit.site]
    example.count = candidates.count
    for at in range(candidates.count):
        example.candidates[at] = candidates.articles[at]
        example.logits[at] = logits[at] - candidates.matches[at]
    model.examples[visit.site] += 1
    turn = model.examples[visit.site] if _has_settled(model, visit.site) else 0
    if turn % _LISTS_A_NET_EXAMPLE == 0 or is_quiet(model.tables, visit.site):
        keep_features(model.pending, model.example, model.features)
    if turn % _LISTS_A_DISTILLATION == 0:
        pre_ranker = sets[LATEST, _PRE_RANKER_START:]
        gradient = sets[GRADIENT, _PRE_RANKER_START:]
        distil(model.retrieved, model.popular, candidates, logits, pre_ranker, gradient)


def _rank(model: "Blend", visit: Visit) -> None:
    candidates = model.candidates
    features = model.features
    sets = model.weights[visit.site]
    if not model.cases[visit.site]:
        for at in range(_SIZE):
            sets[AVERAGE, at] = model.weights[0, AVERAGE, at]
            sets[LATEST, at] = model.weights[0, AVERAGE, at]
    model.example = begin_example(model.pending, visit)
    example = model.pending.ring[model.example]
    choose_rows(features, model.tables, visit)
    mark_trail(model.evidence, visit)
    open_site(model.subjects.similarity, visit)
    has_texts = model.subjects.similarity.site_articles > 0
    _shortlist(model, example, visit)
    write_features(features, candidates, model.evidence, visit)
    clear_trail(model.evidence, visit)
    if has_texts:
        write_subjects(model.subjects, features.rows, candidates, model.tables, visit)
    model.net.columns = _COLUMNS if has_texts else SUBJECTS
    for field in range(CONTEXT_FIELDS):
        example.context[field] = (CONTEXT_FIELDS * visit.context[field] + field) % CONTEXT_SLOTS
    forward(model.net, sets[AVERAGE], features.rows, features.visit_row, example.context, candidates.count)
    if visit.ticket:
        _keep_example(model, example, visit)
    softmax(model.net.scores, candidates.count)
    if is_active(model.clicks, visit):
        rescore(model.clicks, visit, candidates.articles[: candidates.count], model.net.scores)
    place_scored(visit, candidates.articles[: candidates.count], model.net.scores, model.order)


@inner
def _teach_net(model: "Blend", site: int, place: int) -> bool:
    """Train the net on a labelled example, if its features are still kept."""
    features = model.features
    if place < 0 or not recall_features(model.pending, place, features):
        return False
    example = model.pending.ring[place]
    model.cases[site] += 1
    model.net.columns = _COLUMNS if model.subjects.similarity.index.sites[site].articles else SUBJECTS
    sets = model.weights[site]
    cases = model.cases[site]
    train(model.net, sets, features.rows, features.visit_row, example.context, example.count, example.chosen, cases)
    return True


def _reward(model: "Blend", visit: Visit) -> None:
    place = find_example(model.pending, visit.ticket)
    example = model.pending.ring[place]
    chosen = -1
    for at in range(example.count if place >= 0 else 0):
        chosen = at if example.candidates[at] == visit.article else chosen
    if chosen < 0:
        return
    example.chosen = chosen
    prefetch_features(model.pending, place)
    teach_embeddings(model.embeddings, example, model.net.scores)
    note_labelled(model.pending, visit.ticket)
    if _teach_net(model, visit.site, place) and is_quiet(model.tables, visit.site):
        note_case(model.pending, visit.site, visit.ticket)
        for rehearsal in range(_REHEARSALS):
            _teach_net(model, visit.site, draw_case(model.pending, visit.site, model.cases[visit.site] + rehearsal))


def _feedback(model: "Blend", visit: Visit) -> None:
    take_feedback(model.clicks, visit)


class Blend(Model):
    """Scores an article by its probability of being read next, or else of a click. Each site has its own weights."""

    name = "blend"
    hooks = Hooks(_rank, reward=_reward, feedback=_feedback)
    tables: Tables
    evidence: Evidence
    retrieved: Retrieved
    candidates: Candidates
    features: Features
    subjects: Subjects
    net: Net
    embeddings: Embeddings
    pending: PendingExamples
    clicks: ClickStage
    example: int  # the place of the last list's
    order: Ints
    weights: Annotated[Records, Layout(np.float32, 3)]  # [site, set, _SIZE]; site 0 holds the first weights
    cases: Longs  # [site] that its net has learned from, rehearsals included
    relearns_until: Longs  # [site] so many cases
    examples: Longs  # [site] lists that were kept as examples

    def __init__(self, counts: Counts, options: Options) -> None:
        self.tables = Tables(counts)
        self.candidates = Candidates()
        self.net = Net()
        self.features = Features()
        self.subjects = Subjects(Similarity(counts.text_index()))
        self.popular = self.tables.popular
        self.evidence = Evidence(self.tables, len(counts.articles.rows))
        self.embeddings = Embeddings(counts.articles, counts.sites)
        self.pending = PendingExamples(counts.sites)
        self.clicks = ClickStage(len(counts.articles.rows), counts.sites)
        self.retrieved = Retrieved(len(counts.articles.rows))
        self._reasons = Reasons(self.net, self.features, self.candidates, self.tables)
        self.order = np.zeros(MOST_CANDIDATES, np.int32)
        self.weights = reserve((counts.sites + 1, 4, _SIZE), np.float32)
        self.weights[0, AVERAGE] = first_weights()
        self.cases, self.examples, self.relearns_until = np.zeros((3, counts.sites + 1), np.int64)

    def reasons(self, visit: Visit, articles: list[int], title: Callable[[int], str]) -> list[str]:
        context = self.pending.ring["context"][self.example]
        reasons = self._reasons.of(articles, visit, self.weights[visit.site, AVERAGE], context, title)
        if visit.has_interests and self.clicks.on_trial in articles:
            reasons[articles.index(self.clicks.on_trial)] = "newly published, and on trial"
        return reasons

    def save(self) -> Iterator[Any]:
        return self.clicks.save()

    def load(self, part: Any) -> None:
        self.clicks.load(part)

    def forget(self, doomed: Ints) -> None:
        self.clicks.forget_articles(doomed)
        saving.clear_embeddings(self.embeddings, np.flatnonzero(doomed))
        self.pending.ring["ticket"][self.pending.ring["ticket"] > 0] = 0

    def save_weights(self, site: int) -> bytes | None:
        if not self.cases[site]:
            return None
        return saving.pack(self.weights[site], int(self.cases[site]), self.embeddings, self.popular, site)

    def load_weights(self, site: int, weights: bytes | None) -> None:
        if weights is None:
            self.clicks.forget_site(site)
        self.pending.case_counts[site] = 0
        self.cases[site] = saving.unpack(weights, self.weights[site], self.embeddings, self.popular, site)
        is_outdated = weights is not None and saving.has_other_pre_ranker(weights)
        self.relearns_until[site] = self.cases[site] + _RELEARNING_CASES if is_outdated else 0

    def new_examples(self, most: int) -> SharedExamples | None:
        return sharing.pack(take_labelled(self.pending, most), self.embeddings)

    def learn_examples(self, examples: SharedExamples) -> None:
        sharing.learn(examples, self.embeddings, self.net.scores)
