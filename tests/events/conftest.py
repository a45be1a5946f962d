import json

import numpy as np
import pytest

from nextread.config.load import load_settings
from nextread.events.decode import Decoder


@pytest.fixture
def settings_of(tmp_path):
    def load(config="", format=None):
        (tmp_path / "config.toml").write_text(config)
        return load_settings(tmp_path / "config.toml", {"format": format})

    return load


@pytest.fixture
def decode(settings_of):
    """Decodes dicts as JSON and anything else as it is, and checks what holds for every batch."""

    def run(*events, format=None, config="", **options):
        values = [json.dumps(event).encode() if isinstance(event, dict) else event for event in events]
        decoded = Decoder(settings_of(config, format)).decode(values, **options)
        assert len(decoded.views) + decoded.ignored.total() + len(decoded.rejected) == len(values)
        assert decoded.views.texts.tolist().index("") == 0
        assert decoded.views.texts.tolist().count("") == 1
        assert (np.diff(decoded.sources) > 0).all()
        return decoded

    return run
