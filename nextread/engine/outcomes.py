"""What the engine found of each row of a batch."""

import numpy as np

# Verdicts. The first two get a list; the next two are ignored; then one that is rejected, and a reader's wish.
VIEW, LATE, RELOAD, DUPLICATE, TOO_MANY_SITES, NOTICE = range(6)
NO_CASE = -1

OUTCOME = np.dtype(
    [
        ("session_ms", "<i8"),  # when its session began; 0 if it belongs to none
        ("listed_ms", "<i8"),  # when the list that it was scored against was made
        ("age_ms", "<i8"),  # of the article, since its publication or else its first view
        ("article", "<i4"),  # this engine's number for it
        ("depth", "<i4"),  # views of the session before this one
        ("experiment", "<u4"),  # the key of its site's experiment; 0 for none
        ("site", "<i2"),  # this engine's number for it
        ("verdict", "i1"),
        ("variant", "i1"),  # its place in the site's experiment; -1 for none
        ("model", "i1"),  # whose list goes out; -1 for a control
        ("credited", "?"),  # a click on a list, counted once
        ("returning", "?"),  # the reader had an earlier session
        ("known", "?"),  # the reader was seen before
        ("resent", "?"),  # its event id was seen before
        ("described", "?"),  # what it says of its article may be news to a catalogue
    ]
)
