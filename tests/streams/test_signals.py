import json
import signal

from tests.support.embedded import Embedded


def test_a_hangup_stops_a_worker_in_good_order_and_no_refuser_is_on_rejected(tmp_path):
    with Embedded(tmp_path) as deployment:
        worker = deployment.start()
        deployment.send([{"reader": "secret", "consent": False}, {"reader": "ann"}])
        first, second = deployment.read("rejected", at_least=2)
        assert first["withheld"]
        assert "secret" not in str(first)
        assert json.loads(second["value"]) == {"reader": "ann"}
        worker.signal(signal.SIGHUP)
        assert worker.process.wait(60) == 0
        assert "Stopping on SIGHUP" in worker.log
