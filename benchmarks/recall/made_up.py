"""Generated collections: facts planted among near misses, and a large one to time."""

from itertools import accumulate, product

_PLACES = "Lisbon Oslo Nairobi Osaka Quito Perth Tunis Riga Hanoi Denver"
# What is stored, and how it is asked for: in another order, and in other forms of the words.
_FACTS = {
    "The door code of the {} office is {}.": "What's the code for the door in {}?",
    "Backups in {} are kept for {} days.": "How many days is a {} backup kept?",
    "The {} warehouse closes its loading bay at {}.": "When does loading close in {}?",
    "Invoices from {} are paid into account {}.": "Which account pays a {} invoice?",
    "The printer on the {} third floor has the number {}.": "{} printer number",
    "Visitors to {} park their cars in lot {}.": "Where should a visitor park in {}?",
    "The staging database for {} listens on port {}.": "What port is {}'s staging database on?",
    "Our {} lease was renewed for {} months.": "How long did we renew the lease in {} for?",
    "The fire drill in {} happens in week {}.": "When are {} fire drills?",
    "Deliveries to {} weigh at most {} kg.": "What may a delivery to {} weigh?",
}
_REMARKS = (
    "Somebody from {place} asked about the {word} at the weekly meeting, with no answer yet.",
    "The {word} was discussed again; {place} will send notes.",
    "No news from {place} on the {word}.",
)
_WORDS_IN_USE, _TURNS_IN_AN_EPISODE = 30_000, 25
_FILLER = ("the", "a", "of", "and", "to", "was", "in", "it")


def planted(random, records):
    """The records, and the key that each question should find first.

    Every other record names a place and a word of some fact, and is newer than the facts.
    """
    facts, questions = [], {}
    for number, (place, fact) in enumerate(product(_PLACES.split(), _FACTS)):
        facts.append({"key": f"fact {number}", "value": fact.format(place, random.randint(2, 99))})
        questions[_FACTS[fact].format(place)] = f"fact {number}"
    words = sorted(
        {w for fact in _FACTS for w in fact.lower().split() if len(w) > 3 and w.isalpha()}
    )
    remarks = (
        random.choice(_REMARKS).format(
            place=random.choice(_PLACES.split()), word=random.choice(words)
        )
        for _ in range(records - len(facts))
    )
    return facts + [
        {"key": f"note {n}", "value": text} for n, text in enumerate(remarks)
    ], questions


def large(random, records, queries):
    """Turns of 10 to 40 words that follow Zipf's law, and queries of 2 to 6 words from a turn.

    So a query holds common words as often as the text does.
    """
    vocabulary = [*_FILLER, *(f"w{n}" for n in range(_WORDS_IN_USE))]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    turns = [
        random.choices(vocabulary, cum_weights=weights, k=random.randint(10, 40))
        for _ in range(records)
    ]
    puts = (
        {
            "key": f"turn {number}",
            "value": " ".join(words),
            "speaker": f"speaker{number % 7}",
            "episode_id": str(number // _TURNS_IN_AN_EPISODE),
            "sequence": number % _TURNS_IN_AN_EPISODE,
        }
        for number, words in enumerate(turns)
    )
    asked = (random.sample(random.choice(turns), random.randint(2, 6)) for _ in range(queries))
    return puts, [" ".join(words) for words in asked]
