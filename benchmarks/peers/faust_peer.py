"""The job of plain.py on idiomatic Faust: an agent, group_by and a Table. Usage: faust_peer.py BROKER"""

import sys
import tempfile

import faust
from plain import Transitions, next_session

app = faust.App(
    "faust",
    broker=f"kafka://{sys.argv[1]}",
    topic_partitions=4,
    web_enabled=False,
    datadir=tempfile.mkdtemp(dir="."),
    producer_linger=0.02,
)
impressions, recommendations = app.topic("impressions"), app.topic("recommendations")
sessions = app.Table("sessions", partitions=4)
model = Transitions()  # in memory, with no changelog: this favours the peer


@app.agent(impressions)
async def recommend(views):
    async for view in views.group_by(lambda view: view["reader"], name="reader"):
        previous, session = next_session(sessions.get(view["reader"]), view["article"], view["ts"])
        sessions[view["reader"]] = session
        items, scores = model.learn_and_list(previous, view["article"], view["ts"], session["articles"])
        listed = {
            "site": view["site"],
            "reader": view["reader"],
            "after": view["article"],
            "ts": view["ts"],
            "items": items,
            "scores": scores,
        }
        await recommendations.send(key=view["reader"], value=listed)


sys.argv[1:] = ["-L", "uvloop", "worker"]
app.main()
