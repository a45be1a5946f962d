"""The plain models as their definitions read, recomputed from the whole log for every list."""

from collections import Counter, defaultdict

GAP_MS = 30 * 60_000


class Reference:
    def __init__(self, window_ms):
        self.slice_ms, self.now_ms = 2 * window_ms // 63, 0
        self.log, self.sessions, self.last_ms, self.recent = [], defaultdict(list), {}, []
        self.later_views, self.returns, self.goes_last = 0, 0, []

    def view(self, reader, article, ts):
        """Learn a view. Return the reader's session as its list sees it, or None if it gets no list."""
        self.now_ms, sessions = max(self.now_ms, ts), self.sessions[reader]
        if not sessions or ts - self.last_ms[reader] > GAP_MS:
            sessions.append([])
        session, self.last_ms[reader] = sessions[-1], ts
        if session and session[-1] == article:
            return None
        history = [each for earlier in sessions[:-1] for each in earlier][-24:]
        self.goes_last = [] if self.returns >= max(10, self.later_views / 100) else history
        if history and session and article not in session:
            self.later_views += 1
            self.returns += article in history
        if article in session:
            session.remove(article)
        else:
            pairs = [("views", "", article)] + [("intra", other, article) for other in session[-1:]]
            pairs += [("covisit", *pair) for other in session for pair in ((other, article), (article, other))]
            pairs += [("inter", other, article) for earlier in sessions[-2:-1] for other in earlier if other != article]
            self.log += [(ts, *pair) for pair in pairs]
            if self.now_ms - ts <= GAP_MS:
                self.recent = [article, *(other for other in self.recent if other != article)]
        session.append(article)
        return session

    def row(self, table, source):
        oldest = self.now_ms // self.slice_ms - 31
        return Counter(to for ts, *key, to in self.log if key == [table, source] and ts // self.slice_ms >= oldest)

    def scores(self, model, session, alpha=0.8):
        views, scores = self.row("views", ""), Counter()
        if model == "most-read":
            return views
        for source in session[-1:] if model == "transitions" else session:
            intra, inter = self.row("intra", source), self.row("inter", source)
            if model == "covisit":
                scores.update(self.row("covisit", source))
            elif model == "transitions":
                scores.update({to: count / intra.total() for to, count in intra.items()})
            else:
                holding = max([views[source], *inter.values()])
                scores.update({to: alpha * count / intra.total() for to, count in intra.items()})
                scores.update({to: (1 - alpha) * count / holding for to, count in inter.items()})
        return scores

    def list(self, model, session, top):
        scores, views = self.scores(model, session), self.row("views", "")
        ranked = sorted({*scores, *views}, key=lambda article: (-round(scores[article], 9), -views[article], article))
        goes_last = self.goes_last if session else []
        first = [(each, scores[each]) for each in dict.fromkeys(ranked + self.recent) if each not in goes_last]
        last = [(each, 0) for each in dict.fromkeys(goes_last)]
        return [(each, score) for each, score in first + last if each not in session][:top]
