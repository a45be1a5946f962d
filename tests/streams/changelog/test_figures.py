import msgspec

from tests.support.waiting import wait_until

NOW_MS = 1_767_247_200_000


def test_figures_reach_their_topic_and_outlive_a_snapshot_and_a_restart(embedded):
    def report(reader):
        listed = worker.get("/v1/recommendations", reader=reader)
        who = {"reader": reader, "list": listed["id"], "ts": NOW_MS + 1}
        embedded.send([{"type": "shown", "items": ["a"], **who}, {"article": "a", **who}], "clicks")

    def blocks():
        sent = {record.key: msgspec.json.decode(record.value) for record in embedded.records("figures")}
        return [(each["shown"], each["clicks_on_shown"]) for each in sent.values() if each["kind"] == "block"]

    worker = embedded.start(config="kafka.snapshot_every = '1s'")
    embedded.send([{"reader": "first", "article": "a", "ts": NOW_MS}])
    wait_until(lambda: worker.items())
    report("ann")
    wait_until(lambda: blocks() == [(1, 1)])
    worker.wait_for_log("Wrote a snapshot", times=worker.log.count("Wrote a snapshot") + 2)
    assert worker.metric("nextread_blocks_seen_total") == 1
    worker.kill()
    worker = embedded.start()
    report("bob")
    wait_until(lambda: blocks() == [(2, 2)])
    assert worker.get("/v1/figures", days=90)["tables"]["total"]["shown"] == 2
