"""The desk's search on a large catalogue: `python -m benchmarks.headlines`. All times are CPU time.

A step is the most that a search holds up the stream.
"""

import argparse
import gc
from itertools import accumulate, pairwise
from random import Random
from string import ascii_lowercase
from time import process_time

from nextread.config.settings import Settings
from nextread.engine.catalogue import Catalogue
from nextread.events.articles import ArticleRecord
from nextread.serving.desk import FOUND

VOCABULARY = 50_000
WORDS_A_HEADLINE = 10


def timed(catalogue: Catalogue, name: str, words: str) -> None:
    started = process_time()
    search = catalogue.headlines("daily").search(words, FOUND + 1)
    stamps = [process_time()]
    while search.step():
        stamps.append(process_time())
    longest = max(later - earlier for earlier, later in pairwise(stamps))
    print(
        f"{name:22} {1000 * (stamps[-1] - started):6.0f} ms in all, {1000 * (stamps[0] - started):5.1f} to begin, "
        f"longest step {1000 * longest:4.1f}; {len(search.found)} found"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=1_000_000)
    articles = parser.parse_args().articles
    random = Random(1)
    words = ["".join(random.choices(ascii_lowercase, k=random.randint(3, 9))) for _ in range(VOCABULARY)]
    zipf = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    catalogue = Catalogue(Settings())
    for number in range(articles):
        title = " ".join(random.choices(words, cum_weights=zipf, k=WORDS_A_HEADLINE)).capitalize()
        catalogue.update(ArticleRecord("daily", f"a{number}", title=title, published=random.randrange(10**12)))
    gc.freeze()  # as a worker does after a restore
    timed(catalogue, "the first search", words[5_000])
    timed(catalogue, "a rare word", words[40_000])
    timed(catalogue, "the commonest word", words[0])
    timed(catalogue, "five common words", " ".join(words[:5]))
    timed(catalogue, "a whole headline", catalogue.entry("daily", "a0").title or "")
    timed(catalogue, "no match", f"{words[0]} 0")


if __name__ == "__main__":
    main()
