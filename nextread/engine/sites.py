"""What kernels know of each site: its clocks, its rules, and which model answers which reader."""

import zlib
from typing import Annotated

import msgspec
import numpy as np

from nextread.config.settings import Settings
from nextread.config.sites import MAX_VARIANTS, Experiment
from nextread.errors import UserError
from nextread.events.texts import Joined
from nextread.events.views import text_key
from nextread.kernels.jit import inline, mix, reserve
from nextread.kernels.structs import Layout, Longs2, Records, Struct

MAX_MODELS = 62
MAX_PARTITIONS = 1024
CONTROL = -1
# Readers are taken to return to what they read on earlier visits once there are this many returns, and this share.
ENOUGH_RETURNS = 10
_RETURN_SHARE = 0.01

SITE = np.dtype(
    [
        ("key", "i8"),  # a hash of the name; 0 where the number is free
        ("clock_ms", "i8"),  # the latest time counted
        ("heard_ms", "i8"),  # the wall clock at its last event
        ("later_views", "i8"),  # of readers with an earlier visit, without the first of each session
        ("returns", "i8"),  # those of them that were of an article from an earlier visit
        ("max_age_ms", "i8"),
        ("per_category", "i8"),
        ("needs_consent", "i8"),
        ("models", "i8"),  # a bit for each model that is scored here
        ("lead", "i8"),  # the one whose lists go out
        ("experiment", "i8"),
        ("covers_stream", "i8"),  # 0 if the experiment covers one placement
        ("salt", "i8"),
        ("variants", "i8"),
        ("variant_label", "i8"),  # the first variant's place among the labels
        ("variant_ends", "f8", MAX_VARIANTS),  # running shares, up to 1
        ("variant_models", "i8", MAX_VARIANTS),
    ]
)


def experiment_key(site: str, experiment: Experiment | None) -> int:
    """32 bits, 0 for none. Another name, placement, variant, share or model makes a new experiment."""
    if experiment is None:
        return 0
    variants = [(name, float(each.share), each.model, each.control) for name, each in experiment.variants.items()]
    placement = [experiment.placement] if experiment.placement else []
    return zlib.crc32(msgspec.json.encode((site, experiment.name, variants, *placement))) or 1


def site_key(name: str) -> int:
    return text_key(name) >> 1 | 1


class Sites(Struct):
    """Sites are numbered from 1; 0 is no site."""

    rows: Annotated[Records, Layout(SITE)]
    clocks_ms: Longs2  # [site, partition] the latest time seen; sessions close by it

    def __init__(self, settings: Settings) -> None:
        self.configured = set(settings.sites) or {"default"}  # these have room whatever other names arrive
        self.refused = 0  # how often a name found no room
        self.rows = reserve(settings.limits.sites + len(self.configured) + 1, SITE)
        self.clocks_ms = reserve((len(self.rows), MAX_PARTITIONS), np.int64)
        self.numbers: dict[str, int] = {}
        self.names = [""] * len(self.rows)
        self._settings = settings
        sections = (settings.site, *settings.sites.values())
        experiments = [(site.experiment.name, site.experiment) for site in sections if site.experiment]
        arms = [arm for site in sections if site.experiment for arm in site.experiment.variants.values()]
        named = [*settings.models, *(name for site in sections for name in site.models)]
        named += [arm.model for arm in arms if arm.model]
        named += [placement.model for placement in settings.placements.values() if placement.model]
        self.model_names = list(dict.fromkeys(named))
        self.labels = ["default", *self.model_names]
        self._variant_labels = {}
        for site in sections:
            self._variant_labels[id(site)] = len(self.labels)
            self.labels += site.experiment.variants if site.experiment else ()
        self.quoted_labels = Joined.of(list(map(msgspec.json.encode, self.labels)))
        """The texts that list records take from the config: no variant, the models, then each site's variants."""
        if len(self.model_names) > MAX_MODELS:
            raise UserError(f"The config names {len(self.model_names)} models; at most {MAX_MODELS} can run at once.")
        for name, experiment in experiments:
            if experiment.placement not in (None, *settings.placements):
                raise UserError(
                    f"The experiment {name!r} covers the placement {experiment.placement!r}, but `placements` has "
                    f"{', '.join(settings.placements) or 'none'}. Add it there, or correct the name."
                )

    def number(self, name: str) -> int:
        """Return the site's number, new if need be; 0 if the limit is reached and the config does not name it."""
        if name in self.numbers or not name:
            return self.numbers.get(name, 0)
        if name not in self.configured and len(self.numbers) >= self._settings.limits.sites:
            self.refused += 1
            return 0
        return self.open(name, self.names.index("", 1))

    def open(self, name: str, number: int) -> int:
        self.numbers[name] = number
        self.names[number] = name
        site = self._settings.of_site(name)
        row = self.rows[number]
        index = self.model_names.index
        scored = [*(site.models or self._settings.models)]
        scored += [placement.model for placement in self._settings.placements.values() if placement.model]
        row["key"] = site_key(name)
        row["lead"] = index(scored[0])
        row["max_age_ms"] = site.max_age or 0
        row["per_category"] = site.per_category or 0
        row["needs_consent"] = site.require_consent
        if site.experiment:
            arms = list(site.experiment.variants.values())
            shares = np.cumsum([arm.share for arm in arms])
            row["salt"] = text_key(site.experiment.name) >> 1
            row["variants"] = len(arms)
            row["covers_stream"] = not site.experiment.placement
            row["experiment"] = experiment_key(name, site.experiment)
            row["variant_label"] = self._variant_labels[id(site)]
            row["variant_ends"][: len(arms)] = shares / shares[-1]
            row["variant_models"][: len(arms)] = [
                CONTROL if arm.control else index(arm.model or scored[0]) for arm in arms
            ]
            scored += [arm.model for arm in arms if arm.model]
        row["models"] = sum({1 << index(model) for model in scored})
        return number

    def close(self, number: int) -> None:
        del self.numbers[self.names[number]]
        self.names[number] = ""
        self.rows[number] = 0
        self.clocks_ms[number] = 0


@inline
def key_on_site(sites: Sites, site: int, key: int) -> int:
    """The key under which one site keeps a reader or an event id. Site 0 stands for every site."""
    return mix(key, sites.rows[site].key)


@inline
def readers_return(sites: Sites, site: int) -> bool:
    """Whether the site's traffic shows that readers go on to articles that they read on an earlier visit."""
    row = sites.rows[site]
    return bool(row.returns >= max(ENOUGH_RETURNS, _RETURN_SHARE * row.later_views))


@inline
def variant_label(sites: Sites, site: int, variant: int) -> int:
    """The place of a variant's name among `Sites.labels`. Variant -1 is `default`."""
    return int(sites.rows[site].variant_label + variant) if variant >= 0 else 0


@inline
def variant_of_stream(sites: Sites, site: int, variant: int) -> int:
    """The variant under which a view's own list is made, given its reader's."""
    return variant if sites.rows[site].covers_stream else -1


@inline
def variant_of(sites: Sites, site: int, reader_key: int) -> tuple[int, int]:
    """Return the reader's variant, and the model for their views. An anonymous reader is in no experiment: -1."""
    row = sites.rows[site]
    if not (row.variants and reader_key):
        return -1, row.lead
    share = mix(reader_key, row.salt) / 2.0**63
    variant = 0
    while variant < row.variants - 1 and share >= row.variant_ends[variant]:
        variant += 1
    return variant, row.variant_models[variant] if row.covers_stream else row.lead
