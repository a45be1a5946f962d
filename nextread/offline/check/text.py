"""The report of `nextread check`, for people."""

from collections.abc import Iterator, Mapping

from nextread.engine.catalogue.reasons import held_back_in_words
from nextread.offline.check.report import Report

_WIDTH = 118


def as_text(report: Report) -> str:
    return "\n".join(_printable(line) for line in _lines(report))


def _lines(report: Report) -> Iterator[str]:
    events = report.events
    yield f"{events.read:,} events, read as {report.format}"
    yield f"  {events.views:>11,}  views"
    for kind, counts in (("ignored", events.ignored), ("rejected", events.rejected)):
        for reason, count in counts.items():
            yield f"  {count:>11,}  {kind}: {reason}" + (
                f" ({report.faults[reason]})" if reason in report.faults else ""
            )
    if events.views:
        shares = {name: f"{share:.0%}" for name, share in report.shares.items() if name != "known_by_url"}
        yield ""
        yield f"Time       {report.first} to {report.last}"
        yield f"Sites      {_counts(report.sites)}"
        yield f"Readers    {report.readers:,}"
        yield f"Articles   {report.articles:,}"
        yield f"Sessions   {report.sessions:,}; by views: {_counts(report.session_lengths)}"
        yield f"Views with {', '.join(f'{name} {share}' for name, share in shares.items())}"
        if report.catalogue is not None:
            yield f"Catalogue  {_counts(report.catalogue) or 'no records'}"
        yield from ("", "Most read")
        for article in report.most_read:
            yield _cut(f"  {article.views:>11,}  {article.article}  {''.join(article.titles[:1])}")
    if report.held_back:
        yield from ("", "Held back from lists, going by this sample alone")
        yield from (f"  {line}" for line in held_back_in_words(report.held_back))
    if report.samples:
        yield from ("", "Samples")
    for sample in report.samples:
        yield _cut(f"  {' '.join(sample.record.split())}")
        yield f"    -> {sample.understood_as}"
        yield from (_cut(f"       {name:<9}{value}") for name, value in sample.fields.items())
    yield from ("", "Worth a look" if report.hints else "Nothing looks wrong.")
    yield from (f"  - {hint}" for hint in report.hints)


def _counts(counts: Mapping[str, int]) -> str:
    more = f", and {len(counts) - 8:,} more" if len(counts) > 8 else ""
    return ", ".join(f"{name} ({count:,})" for name, count in list(counts.items())[:8]) + more


def _cut(line: str) -> str:
    return line.rstrip() if len(line) <= _WIDTH else line[: _WIDTH - 3] + "..."


def _printable(line: str) -> str:
    """Events cannot steer the terminal."""
    return line if line.isprintable() else "".join(each if each.isprintable() else " " for each in line)
