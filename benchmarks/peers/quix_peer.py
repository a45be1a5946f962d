"""The job of plain.py on Quix Streams. Usage: quix_peer.py BROKER"""

import sys
import tempfile

from plain import Transitions, next_session
from quixstreams import Application

app = Application(
    broker_address=sys.argv[1],
    consumer_group="quix",
    auto_offset_reset="earliest",
    state_dir=tempfile.mkdtemp(dir="."),
    loglevel="WARNING",
)
model = Transitions()  # in memory, with no changelog: this favours the peer


def recommend(view, state):
    previous, session = next_session(state.get("session"), view["article"], view["ts"])
    state.set("session", session)
    items, scores = model.learn_and_list(previous, view["article"], view["ts"], session["articles"])
    return {
        "site": view["site"],
        "reader": view["reader"],
        "after": view["article"],
        "ts": view["ts"],
        "items": items,
        "scores": scores,
    }


views = app.dataframe(app.topic("impressions")).group_by("reader")
views.apply(recommend, stateful=True).to_topic(app.topic("recommendations"))
app.run()
