from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from nextread.events.times import UNREADABLE, TimeStyle, column_to_ms, to_ms, why_unreadable

EVENING = int(datetime(2026, 5, 28, 20, 26, tzinfo=UTC).timestamp() * 1000)
HOUR = 3_600_000


@pytest.mark.parametrize(
    "text",
    [
        *("28-05-2026 20:26", "28/5/26 20:26", "28.05.2026, 20:26:00", "5/28/2026 8:26 PM", "28. 5. 2026 20:26"),
        *("2026/5/28 20:26", "2026.05.28 20:26", "28-May-2026 20:26", "May 28, 2026 at 8:26 pm", "20260528202600"),
        *("Thu, 28 May 2026 20:26:00 GMT", "Thu, 28 May 2026 16:26:00 EDT", "2026-05-28 22:26:00 CEST"),
        *("Thu May 28 2026 22:26:00 GMT+0200 (Central European Summer Time)", "2026-05-28 22:26:00 +0200 CEST"),
        *("2026-05-28 22:26 UTC+2", "2026-05-28 20:26:00 UTC", "2026-05-28 13:26:00.000 -0700"),
    ],
)
def test_a_date_with_one_meaning_is_read(text):
    assert to_ms(text) == EVENING


def test_a_date_with_no_zone_is_in_the_given_one():
    assert to_ms("28 May 2026 20:26", zone=ZoneInfo("Europe/Berlin")) == EVENING - 2 * HOUR


@pytest.mark.parametrize(
    "text",
    [
        "May 2026",
        "20:26",
        "Thursday",
        "28 May",
        "2026-05-28 20:26 IST",
        "31/02/2026",
        "1.78E+12",
        "2026-28-05",
        "1 2 2026",
    ],
)
def test_nothing_is_guessed(text):
    assert to_ms(text) == UNREADABLE
    assert "cannot be read" in why_unreadable(text)


@pytest.mark.parametrize("zone", [UTC, ZoneInfo("Asia/Tokyo")])
@pytest.mark.parametrize(
    "other",
    [
        "",
        "2026-05-28 20:26:00",
        "2026-05-28T20:26:00.123987654Z",
        "2026-02-30T00:00:00Z",
        "0001-01-01T00:00:00Z",
        "now",
    ],
)
def test_a_column_of_times_reads_as_each_does_alone(zone, other):
    texts = ["2026-05-28T20:26:00.5Z", other]
    assert column_to_ms(texts, TimeStyle(None, zone, None)).tolist() == [to_ms(text, zone=zone) for text in texts]


def test_day_and_month_that_could_be_swapped_need_an_order():
    assert to_ms("01/02/2026") == UNREADABLE
    assert "day or the month" in why_unreadable("01/02/2026")
    assert to_ms("01/02/2026", order="day_first") == to_ms("01.02.2026") == to_ms("2026-02-01")
    assert to_ms("01/02/2026", order="month_first") == to_ms("2026-01-02")
    assert to_ms("13/02/2026", order="month_first") == UNREADABLE
