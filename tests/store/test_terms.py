import numpy as np
import pytest

from nextread.kernels.jit import kernel
from nextread.store.terms import MOST_TERMS, character_kinds, code_points, write_terms


@kernel
def write(kinds, points, terms):
    return write_terms(kinds, points, terms)


def terms_of(text):
    terms = np.zeros(MOST_TERMS, np.int32)
    return set(terms[: write(character_kinds(), code_points(text), terms)].tolist())


@pytest.mark.parametrize(
    ("one", "alike", "unlike"),
    [
        ("Election results", "Who won the elections?", "Storm hits coast"),
        ("Выборы мэра", "Итоги выборов", "Шторм на побережье"),
        ("Суд отклонил иск", "Решение суда", "Шторм на побережье"),
        ("Счёт матча", "Открыт счет", "Порт закрыт"),
        ("Цены растут", "Цена нефти", "Порт закрыт"),
        ("马航客机失联", "搜寻马航残骸", "央行下调利率"),
        ("東京で地震が発生", "地震速報", "株価急落"),
        ("서울 지진 발생", "지진으로 피해", "주가 급락"),
        ("น้ำท่วมกรุงเทพ", "กรุงเทพรถติด", "ฟุตบอลโลก"),
        ("نتائج الانتخابات", "موعد الانتخابات", "عاصفة قوية"),
        ("चुनाव परिणाम", "चुनावों की तारीख", "तूफान आया"),
        ("苹果发布iPhone", "New iPhone", "New Android"),
    ],
)
def test_texts_on_one_subject_share_terms_in_any_script(one, alike, unlike):
    assert terms_of(one) & terms_of(alike)
    assert not terms_of(one) & terms_of(unlike)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("STRASSE, gesperrt!", "straße gesperrt"),
        ("caf\u00e9", "cafe\u0301"),
        ("\uff27\uff24\uff30", "gdp"),
        ("Bun\u00addestag", "Bundestag"),
        ("\u0643\u064e\u062a\u064e\u0628\u064e", "\u0643\u062a\u0628"),
    ],
)
def test_case_punctuation_and_spelling_of_characters_do_not_matter(one, other):
    assert terms_of(one) == terms_of(other) != set()


@pytest.mark.parametrize("text", ["", " — !", "a b c", "\u0301", "🎉🎉", "\ud800", "\U0010ffff"])
def test_a_text_without_words_has_no_terms(text):
    assert terms_of(text) == set()


def test_a_long_text_keeps_its_first_words():
    terms = terms_of("storm " + " ".join(f"{number}word" for number in range(100_000)))
    assert len(terms) == MOST_TERMS
    assert terms & terms_of("storm")
