import math

import numpy as np
import pytest

from tests.support.engines import batch, engine_for, lists_of, visits

ORDINARY = [0, 1e-9, 0.000004, 0.25, 0.9999996, 1, 12.5, 3e9]


@pytest.mark.parametrize("sign", [1, -1])
def test_any_score_that_a_model_gives_is_written_as_a_json_number(sign):
    for score, expected in [*zip(ORDINARY, ORDINARY, strict=True), (1e30, 1e12), (math.inf, 1e12), (math.nan, 0)]:
        result = engine_for("most-read").process(batch(visits(0, ann="a", bob="b")))
        result.scores[:] = np.float32(sign * score)
        assert lists_of(result)[-1]["scores"] == [pytest.approx(sign * expected, abs=1e-6, rel=1e-6)], score
