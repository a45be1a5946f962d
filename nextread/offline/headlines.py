"""Made-up stories for the simulated newsroom: a headline, then its follow-ups."""

from itertools import product

PLACES = tuple(
    "".join(parts)
    for parts in product(
        ("Alder", "Bram", "Cinder", "Dun", "Elm", "Fern", "Gull", "Heron", "Kestrel", "Lark", "Marl", "Otter"),
        ("mouth", "wick", "haven", " Bay", " Vale", " Ridge"),
    )
)

PLOTS: dict[str, tuple[tuple[str, ...], ...]] = {
    "weather": (
        ("Storm hits {}", "Thousands without power in {}", "In pictures: {} after the storm", "{} counts the cost"),
        ("River bursts its banks in {}", "{} floods: the roads that are shut", "Why {}'s flood wall failed"),
        ("Heat record falls in {}", "Water limits begin in {}", "How long will the heat in {} last?"),
    ),
    "politics": (
        ("{} council rejects budget", "What the budget row means for {}", "{} budget talks run into the night"),
        ("Recount ordered in {}", "{} seat decided by nine votes", "Five lessons from the vote in {}"),
        ("Mayor of {} steps down", "Who could lead {} next?", "{} sets a date for its election"),
    ),
    "sport": (
        ("{} win the derby in stoppage time", "Player ratings: {}", "Watch the goal that won it for {}"),
        ("{} part with their coach", "Inside a season of trouble at {}", "{} draw up a shortlist"),
        ("Course record at the {} marathon", "{} marathon: all the results", "The {} marathon in pictures"),
    ),
    "business": (
        ("{} shipyard to close", "Workers in {} vote to strike", "A buyer emerges for the {} yard"),
        ("Battery plant brings 900 jobs to {}", "How {} won the battery plant", "Rents jump in {}"),
        ("{} Savings cuts its rates", "What savers in {} can do now", "{} Savings faces an inquiry"),
    ),
    "science": (
        ("Giant fossil found near {}", "The {} fossil, explained", "Museums compete for the {} fossil"),
        ("Meteor lights up the sky over {}", "Hunt begins for the {} meteorite", "{} rock is older than Earth"),
    ),
    "health": (
        ("{} hospital declares an emergency", "A night on the wards in {}", "Extra beds promised for {}"),
        ("Measles cases rise in {}", "Where to get a vaccine in {}", "{} outbreak has peaked, doctors say"),
    ),
    "culture": (
        ("{} festival reveals its line-up", "{} festival sells out in an hour", "Ten acts to see at {}"),
        ("Lost painting turns up in an attic in {}", "Is the {} painting real?", "{} painting goes to auction"),
    ),
    "travel": (
        ("{} bridge shut over cracks", "How to get around {} this week", "{} bridge may not reopen until spring"),
        ("Night trains return to {}", "We tried the {} sleeper", "A weekend in {} on a budget"),
    ),
}
