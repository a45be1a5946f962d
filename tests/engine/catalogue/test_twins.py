import numpy as np
import pytest

from nextread.engine.catalogue.twins import MOST_TWINS, Twins
from nextread.store.articles import ARTICLE


def twins_of(*titles):
    marks = np.zeros(len(titles) + 1, np.int64)
    twins = Twins(np.zeros(len(marks), ARTICLE), marks)
    for number, title in enumerate(titles, 1):
        twins.note(number, title, "")
    twins.catch_up()
    return twins, marks[1:]


@pytest.mark.parametrize(
    ("one", "other", "are_twins"),
    [
        ("Storm hits the coast", "STORM hits the coast!", True),
        ("Storm hits the coast", "Live: storm hits the coast (video)", True),
        (
            "Minister resigns after a week of protests in the capital",
            "Minister quits after a week of protests in the capital",
            True,
        ),
        ("東京で大地震 3人がけが", "速報 東京で大地震 3人がけが", True),
        ("दिल्ली में भारी बारिश", "लाइव: दिल्ली में भारी बारिश", True),
        ("iPhone 15 Pro review", "Video: iPhone 15 pro review", True),
        ("Storm kills 12", "Storm kills 12 in Texas", True),
        ("Storm kills 12", "Storm kills 12 (Video)", True),
        ("iPhone 15 review", "iPhone 15 Pro review", False),
        ("Tested: Galaxy S24 Ultra", "Tested: Galaxy S24", False),
        ("Storm hits the coast", "Storm hits the capital", False),
        ("Arsenal beat Chelsea", "Chelsea beat Arsenal", False),
        ("Lottery numbers for the draw of Friday, 3 May", "Lottery numbers for the draw of Friday, 10 May", False),
        ("Man is jailed for life after a murder in Leeds", "Man is jailed for life after a murder in Bristol", False),
        ("Leeds man is jailed for life after a murder", "Bristol man is jailed for life after a murder", False),
        ("What You Need To Know About The Markets Today", "What You Need To Know About The Floods Today", False),
        (
            "東西電機 本年度の第一回臨時株主総会の決議について",
            "南北電機 本年度の第一回臨時株主総会の決議について",
            False,
        ),
        ("Storm", "Storm hits the coast", False),
        ("...", "!", False),
    ],
)
def test_which_titles_are_alike(one, other, are_twins):
    _, marks = twins_of(one, other)
    assert (marks[0] == marks[1] != 0) == are_twins


def test_a_new_title_parts_twins():
    twins, marks = twins_of("Storm hits the coast", "Storm hits the coast")
    twins.note(1, "Power is back", "")
    twins.catch_up()
    assert not marks.any()


def test_a_title_that_very_many_share_names_no_story():
    assert twins_of(*["Letters to the editor"] * MOST_TWINS)[1].all()
    assert not twins_of(*["Letters to the editor"] * 3 * MOST_TWINS)[1].any()
