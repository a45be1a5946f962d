import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nextread.events.texts import Texts
from nextread.events.views import TEXT_FIELDS, Views

records = st.lists(st.fixed_dictionaries({}, optional=dict.fromkeys(TEXT_FIELDS, st.text(max_size=40))), max_size=8)


def columns(views):
    return [views.column(name) for name in TEXT_FIELDS]


@pytest.mark.parametrize("count", [1, 15, 16, 65_535, 65_536])
def test_every_size_of_text_and_of_batch_comes_back(count):
    """MessagePack has a form for each range of sizes."""
    long = ["x" * size for size in (31, 32, 255, 256, 65_535, 65_536)]
    given = ["", "é\0", *long, *map(str, range(count))][:count]
    texts, codes = Texts.unpack(Texts.of(given).pack()), np.arange(count)[::-1]
    assert list(texts) == given
    assert [texts[code] for code in range(min(count, 20))] == given[:20]
    assert texts.tolist(codes) == given[::-1]
    assert texts.encoded(codes).split() == [text.encode() for text in given[::-1]]


@given(st.lists(records, min_size=1, max_size=4))
def test_views_keep_their_texts_when_joined_cut_and_packed(parts):
    everything = [record for part in parts for record in part]
    joined = Views.join([Views.of(part) for part in parts])
    assert columns(joined) == columns(Views.of(everything))
    some = Views.unpack(joined.take(np.arange(len(joined)) % 2 == 0).pack())
    assert columns(some) == columns(Views.of(everything[::2]))
    assert set(some.texts) == {"", *(text for column in columns(some) for text in column)}
