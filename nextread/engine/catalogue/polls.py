"""What the latest readers of an article saw. The same votes give the same result in any order, so workers agree."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable

import msgspec

ANONYMOUS = 0  # the voter who stands for all readers without an id
VOTER_BITS = 20  # enough to tell one poll's readers apart, and too few to find a reader by
_VOTER = (1 << VOTER_BITS) - 1


def poll_size(min_readers: int) -> int:
    return max(2 * min_readers, 4)


class Poll(msgspec.Struct, array_like=True, gc=False):
    """The latest vote of each of the latest readers on one field, oldest first."""

    stamps: list[int] = []  # the view's time, then the voter in the low bits
    votes: list[tuple[str, str]] = []  # the host on which it was seen, and the text

    def add(self, at_ms: int, voter: int, vote: tuple[str, str], size: int) -> bool:
        """Return whether all earlier votes were the same as this one."""
        stamps = self.stamps
        votes = self.votes
        was_unanimous = votes.count(vote) == len(votes)
        stamp = at_ms << VOTER_BITS | voter
        if vote in votes:
            vote = votes[votes.index(vote)]  # equal votes share their memory
        voters = self.voters()
        if voter in voters:
            earlier = voters.index(voter)
            if (stamps[earlier], votes[earlier]) >= (stamp, vote):
                return was_unanimous
            del stamps[earlier], votes[earlier]
        place = bisect_left(stamps, stamp)
        stamps.insert(place, stamp)
        votes.insert(place, vote)
        del stamps[:-size], votes[:-size]
        return was_unanimous

    def voters(self) -> list[int]:
        return [stamp & _VOTER for stamp in self.stamps]

    def leader(self, counts_host: Callable[[str], bool] | None = None) -> tuple[str, int, int]:
        """Return the text with the most votes, its votes, and all votes. In a tie, the one seen last leads."""
        votes = self.votes
        if not votes:
            return "", 0, 0
        if votes.count(votes[0]) == len(votes):
            host, text = votes[0]
            return (text, len(votes), len(votes)) if not counts_host or counts_host(host) else ("", 0, 0)
        tally = Counter(text for host, text in reversed(votes) if not counts_host or counts_host(host))
        text = max(tally, key=tally.__getitem__, default="")
        return text, tally[text], tally.total()

    def share_votes(self) -> None:
        """After loading, let equal votes share their memory again."""
        distinct = {vote: vote for vote in self.votes}
        self.votes = [distinct[vote] for vote in self.votes]
