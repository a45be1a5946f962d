"""Each teaser's appeal: its clicks over those that a link of ordinary appeal would have had in its places.

Appeals are taken to follow a Gamma distribution, whose shape and mean are learned for each site.

- The shape, or `prior`, is the number of clicks that an article starts with. So it says how little the site's teasers
  differ. Several compete to predict each showing, and the site's own is their mean, weighted by how well they did.
- The `mean` is near 1, but follows the latest clicks. Without it, a change in the whole site's click-through would be
  put down to the articles that happen to be listed, and no other could catch up with them.
"""

from typing import Annotated

import numpy as np

from nextread.durations import DAY_MS
from nextread.kernels.jit import inline, inner, reserve
from nextread.kernels.structs import Layout, Record, Records, Struct

_PRIORS = np.array([1.5, 2.5, 4, 6, 10, 16, 32, 64])
PROVEN = 32
_PROVEN_MS = DAY_MS  # after its last click
_MEMORY = 100  # in expected clicks: an article's older ones fade, since a headline changes and a story ages
_MEAN_MEMORY = 300  # likewise
_MEAN_PRIOR = 3  # in clicks

_TEASER = np.dtype([("clicks", "f4"), ("expected", "f4"), ("showings", "f4")])
_SITE = np.dtype(
    [
        ("prior", "f8"),
        ("mean", "f8"),
        ("evidence", "f8", len(_PRIORS)),  # the log-likelihood of the clicks so far, under each prior
        # The share of the clicks, and of those expected, that falls to the mean and not to an article's own record.
        ("clicks", "f8"),
        ("expected", "f8"),
        ("proven", "i4", PROVEN),  # the lately clicked articles with the highest appeal
        ("proven_until_ms", "i8", PROVEN),
    ]
)


class Appeals(Struct):
    """Each article's record, and what each site's articles have in common."""

    teasers: Annotated[Records, Layout(_TEASER)]  # [article]
    highest: int  # the last article that has a record
    sites: Annotated[Records, Layout(_SITE)]

    def __init__(self, articles: int, sites: int) -> None:
        self.teasers = reserve(articles, _TEASER)
        self.sites = reserve(sites + 1, _SITE)


@inline
def _posterior(teaser: Record, prior: float, mean: float) -> float:
    return float((teaser.clicks + prior) / (teaser.expected + prior / mean))


@inline
def appeal_of(appeals: Appeals, site: int, article: int) -> float:
    """An article's appeal over the site's mean."""
    common = appeals.sites[site]
    return float(_posterior(appeals.teasers[np.uint64(article)], common.prior, common.mean) / common.mean)


@inline
def hoped_appeal(appeals: Appeals, site: int, article: int) -> float:
    """The appeal plus one standard deviation, so that a teaser is tried until it is known."""
    common = appeals.sites[site]
    teaser = appeals.teasers[np.uint64(article)]
    clicks = teaser.clicks + common.prior
    return float((clicks + np.sqrt(clicks)) / (teaser.expected + common.prior / common.mean))


@inline
def note_showing(appeals: Appeals, site: int, article: int, expected: float) -> None:
    common = appeals.sites[site]
    teaser = appeals.teasers[article]
    for at in range(len(_PRIORS)):
        common.evidence[at] -= expected * _posterior(teaser, _PRIORS[at], common.mean)
    common.expected += expected * common.prior / (common.prior + teaser.expected * common.mean)
    appeals.highest = max(appeals.highest, article)
    teaser.showings += 1
    teaser.expected += expected
    if teaser.expected > _MEMORY:
        teaser.clicks *= _MEMORY / teaser.expected
        teaser.expected = _MEMORY


@inline
def proven_article(appeals: Appeals, site: int, at: int, now_ms: int) -> int:
    """One of the site's `PROVEN`; 0 for an empty place."""
    common = appeals.sites[site]
    return int(common.proven[at]) if now_ms < common.proven_until_ms[at] else 0


@inner
def _note_proven(appeals: Appeals, site: int, article: int, now_ms: int) -> None:
    """An article that was just clicked keeps its place, or takes that of the weakest if it has more appeal."""
    common = appeals.sites[site]
    place = -1
    lowest = appeal_of(appeals, site, article)
    for at in range(PROVEN):
        if common.proven[at] == article:
            place = at
            break
        other = proven_article(appeals, site, at, now_ms)
        appeal = appeal_of(appeals, site, other) if other else 1.0
        if appeal < lowest:
            place = at
            lowest = appeal
    if place >= 0:
        common.proven[place] = article
        common.proven_until_ms[place] = now_ms + _PROVEN_MS


@inline
def note_click(appeals: Appeals, site: int, article: int, now_ms: int) -> None:
    common = appeals.sites[site]
    teaser = appeals.teasers[article]
    for at in range(len(_PRIORS)):
        common.evidence[at] += np.log(_posterior(teaser, _PRIORS[at], common.mean))
    common.clicks += common.prior / (common.prior + teaser.clicks)
    teaser.clicks += 1
    _note_proven(appeals, site, article, now_ms)


@inner
def fit_appeals(appeals: Appeals, site: int, fades: bool) -> None:
    """Bring a site's prior and mean up to date. With `fades`, the evidence for each prior is halved."""
    common = appeals.sites[site]
    evidence = common.evidence
    best = evidence[0]
    for each in evidence:
        best = max(best, each)
    weights = 0.0
    logs = 0.0
    for at in range(len(_PRIORS)):
        evidence[at] = (evidence[at] - best) / (1 + fades)
        weights += np.exp(evidence[at])
        logs += np.exp(evidence[at]) * np.log(_PRIORS[at])
    common.prior = np.exp(logs / weights)
    common.mean = (common.clicks + _MEAN_PRIOR) / (common.expected + _MEAN_PRIOR)
    kept = _MEAN_MEMORY / max(common.clicks, common.expected, _MEAN_MEMORY)
    common.clicks *= kept
    common.expected *= kept
