from collections import Counter
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from nextread.config.settings import Settings
from nextread.engine.metrics.traffic import MAX_WAITING_BATCHES, STEP_MS, STEPS, History, Totals
from nextread.engine.outcomes import OUTCOME, Verdict
from nextread.events.views import Views

START = 180_000_000
SITES, MODELS = ("daily", "sport"), ("blend", "most-read")
ROWS = st.tuples(
    st.sampled_from(SITES),
    st.sampled_from([0, 1, 2, STEPS - 1, STEPS, STEPS + 1, 2 * STEPS]),  # steps that share a slot of the ring
    st.sampled_from(
        [
            (Verdict.VIEW, -1),
            (Verdict.VIEW, 0),
            (Verdict.VIEW, 5),
            (Verdict.VIEW, 6),
            (Verdict.VIEW, 20),
            (Verdict.VIEW, 21),
            (Verdict.LATE, -1),
            (Verdict.RELOAD, -1),
        ]
    ),
)
BATCHES = st.lists(st.tuples(st.sampled_from(MODELS), st.lists(ROWS, max_size=6), st.booleans()), max_size=8)


def batch_of(model, rows):
    outcomes = np.zeros(len(rows), OUTCOME)
    outcomes["verdict"] = [verdict for _, _, (verdict, _) in rows]
    outcomes["credited"] = [rank == 5 or verdict == Verdict.RELOAD for _, _, (verdict, rank) in rows]
    return SimpleNamespace(
        views=Views.of([{"site": site, "ts": (START + step) * STEP_MS} for site, step, _ in rows]),
        outcomes=outcomes,
        ranks=np.array([rank for _, _, (_, rank) in rows], np.int8).reshape(-1, 1),
        model_names=[model],
    )


@given(BATCHES)
def test_sums_equal_plain_counts_however_the_batches_wait(batches):
    totals, history, plain = Totals(Settings()), History(Settings()), Counter()
    for model, rows, settle in batches:
        for sums in totals, history:
            sums.add(batch_of(model, rows))
            if settle:
                sums.settle()
        for site, step, (verdict, rank) in rows:
            plain[site, "views", step] += verdict != Verdict.RELOAD
            plain[site, "clicks", step] += rank == 5 or verdict == Verdict.RELOAD
            for column, counted in enumerate((rank >= 0, 1 <= rank <= 5, 1 <= rank <= 20)):
                plain[site, (model, column), step] += counted
    totals.settle()
    for site in SITES:
        number = totals.number(site)
        last = max((step for (name, _, step), count in plain.items() if name == site and count), default=0)
        recent = history.recent(site, (START + last) * STEP_MS)
        found = {"views": (totals.verdicts[number, [Verdict.VIEW, Verdict.LATE]].sum(), recent.views)}
        found["clicks"] = totals.clicks[number, 0], recent.clicks
        for model, scores in recent.scores.items():
            found |= {(model, at): (totals.scores[model][at, number], counts) for at, counts in enumerate(scores)}
        for what, (total, counts) in found.items():
            assert total == sum(count for key, count in plain.items() if key[:2] == (site, what))
            assert counts.tolist() == [plain[site, what, step] for step in range(last - STEPS + 1, last + 1)]


def test_batches_do_not_pile_up_where_nobody_reads():
    totals = Totals(Settings())
    for _ in range(MAX_WAITING_BATCHES):
        totals.add(batch_of("blend", [("daily", 0, (Verdict.VIEW, -1))]))
    assert totals.verdicts.sum() == MAX_WAITING_BATCHES
