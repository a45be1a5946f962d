import numpy as np

from nextread.events.stored_rows import columns_of, read_rows


def test_columns_are_read_by_name_and_a_new_one_is_zero():
    old = np.array([(1, 7, (2, 3)), (4, 8, (5, 6))], [("ts", "<i4"), ("dropped", "u1"), ("context", "u1", 2)])
    new = np.dtype([("added", "<u2"), ("context", "u1", 3), ("ts", "<i8")])
    rows = read_rows(bytearray(old.tobytes()), columns_of(old.dtype), new)
    assert rows.dtype == new
    assert rows["ts"].tolist() == [1, 4]
    assert rows["added"].tolist() == [0, 0]
    assert rows["context"].tolist() == [[2, 3, 0], [5, 6, 0]]
