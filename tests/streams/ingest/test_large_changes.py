from nextread.streams.records import MAX_WRITTEN_BYTES, Changes


def test_changes_that_are_too_large_for_one_record_all_count(embedded):
    image = "https://daily.example/" + "i" * 4_000
    embedded.send([{"article": f"a{number}", "image": image} for number in range(400)], "articles")
    embedded.start()
    assert len(embedded.settle().engine.catalogue) == 400
    assert max(len(record.value) for record in embedded.records("changelog")) <= MAX_WRITTEN_BYTES
    assert sum(isinstance(entry, Changes) and bool(entry.changes) for entry in embedded.changelog()) > 2
