"""What was run, for someone who has only the report: the input, the options, and each model with all its settings."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec

from nextread.config.settings import Settings
from nextread.config.sites import Site
from nextread.models.registry import parse_model, split_model
from nextread.offline.comparators import COMPARATORS, Training

_MEANINGS = {
    "blend": "A small neural net that weighs many counts, and learns at every view.",
    "most-read": "The articles with the most views in the window.",
    "transitions": "What readers opened straight after the current article.",
    "intra-inter": "What readers opened after the recent articles, in the same session or in a later one.",
    "covisit": "What was read together with the session's articles.",
    "session-knn": "What was read in the most similar sessions.",
    "similar": "The articles whose titles are most like the current one's.",
    "mf": "Matrix factorisation over readers and articles.",
    "deepmf": "Matrix factorisation through neural layers.",
    "neuralcf": "A neural net over readers and articles.",
    "fpmc": "Matrix factorisation that also knows the current article.",
    "gru4rec": "A recurrent net over the session.",
    "sasrec": "A transformer over the session.",
    "bert4rec": "A transformer that is trained to fill gaps in sessions.",
}


def describe_input(settings: Settings, *, site: str | None, sample: float, articles: object) -> dict[str, str]:
    """Rows of the report's table "What was run". `articles` is the catalogue's file, its records, or None."""
    if isinstance(articles, str | Path):
        catalogue = Path(articles).name
    else:
        catalogue = "None" if articles is None else "Given from Python"
    return {
        "Program": f"nextread {version('nextread')}",
        "Format": settings.format,
        "Catalogue": catalogue,
        "Sites": f"Only {site}" if site else "All in the log, pooled",
        "Readers": "All" if sample == 1 else f"A sample of {100 * sample:g}%",
        "Lists": f"Up to {settings.top} articles",
        "Sites' own settings": ", ".join(_changed_settings(settings, site)) or "None: all are at their defaults",
    }


def _changed_settings(settings: Settings, site: str | None) -> list[str]:
    """Only their names, since a report is passed around and an exclusion may be confidential."""
    sites = [settings.of_site(site)] if site else [settings.site, *map(settings.of_site, settings.sites)]
    default = Site()
    return [
        name for name in Site.__struct_fields__ if any(getattr(each, name) != getattr(default, name) for each in sites)
    ]


def describe_model(typed: str) -> tuple[str, str]:
    """What a model lists, and all of its settings, the defaults too."""
    name, given = split_model(typed)
    options: Any = Training() if name in COMPARATORS else parse_model(typed)[1]
    values = msgspec.structs.asdict(options) | given
    settings = ", ".join(f"{key}={value}" for key, value in values.items() if value is not None)
    return _MEANINGS.get(name, "A model from outside nextread."), settings
