from nextread.streams.ingest.pace import MIN_ROUND_S, Pace


def test_rounds_need_no_timer_only_while_the_log_makes_them_late():
    pace, now_s = Pace(), 100.0
    for gap_s, waited_s, expected in [
        (MIN_ROUND_S + 0.007, 0.040, True),  # the broker gathered the records
        (0.010, 0.008, False),  # they came early
        (MIN_ROUND_S + 0.001, 0.0002, False),  # they were there when the timer ended
        (1.0, 0.9, True),
    ]:
        now_s += gap_s
        assert (pace.begin_round(now_s, waited_s) == 0) == expected, (gap_s, waited_s)
