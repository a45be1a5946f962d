from nextread.crawl.waiting import MAX_WAITING, Waiting


def flood(waiting, readers):
    for n in range(3 * MAX_WAITING):
        waiting.add(f"made-up-{n}", f"made-up-{n}", readers(n))
        assert len(waiting) <= MAX_WAITING


def test_a_story_with_one_reader_comes_before_one_readers_flood():
    waiting = Waiting()
    waiting.add("story", "story", 1)
    flood(waiting, lambda n: 2)
    assert waiting.take(min_readers=2) is None
    assert waiting.take() == "story"


def test_a_story_with_two_readers_comes_before_a_flood_of_invented_readers():
    waiting = Waiting()
    waiting.add("story", "story", 1)
    waiting.add("story", "story", 2)
    flood(waiting, lambda n: 3 + n)
    assert waiting.take(min_readers=2) == "story"
