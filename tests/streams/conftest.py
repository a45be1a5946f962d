import pytest

from tests.support.workers import Deployment


@pytest.fixture
def deployment(broker, prefix, tmp_path):
    with Deployment(broker, prefix, tmp_path, config="kafka.session_timeout = '6s'\n") as started:
        yield started
