"""What the words of a label say: its place on a scale, or that it is no answer at all."""

import re
from collections.abc import Sequence

from latentzoo.data.cells import key

_NON_ANSWER = re.compile(
    r"(i )?(do ?n[o']?t|can ?n[o']?t) (know|say|choose|remember|recall)\b.*|dk\b.*|refus(ed|al)\b.*|"
    r"(prefer|rather|declined?) (not )?(to )?(say|answer).*|declined|no (answer|response|opinion)|not (sure|applicable|"
    r"asked|answered|stated|ascertained|in universe)|unsure|unknown|inapplicable|iap|n/?a|missing|skipped"
)
# Each from low to high. Words that share a place are separated by a bar.
_SCALES = [
    "never, almost never|hardly ever, rarely|seldom, occasionally, sometimes, often|frequently, usually|very often, "
    "most of the time|almost always, always|all of the time",
    "very poor|very bad, poor|bad, fair|average, good, very good, excellent",
    "none|not at all, a little|slight|slightly|mild, some|somewhat, moderate|moderately, quite a bit|quite a lot, "
    "a lot|very|very much|severe, a great deal|extreme|extremely|very severe",
    "very low, low, medium|moderate, high, very high",
    "much worse, worse, same|the same|about the same|unchanged|no change, better, much better",
]
POLES = [
    ("no", "yes"),
    ("n", "y"),
    ("nay", "yea"),
    ("disagree", "agree"),
    ("oppose", "support"),
    ("against", "for"),
    ("incorrect", "correct"),
    ("wrong", "right"),
]
_MORE_POLES = [("oppose", "favor"), ("oppose", "favour"), ("absent", "present"), ("fail", "pass"), ("false", "true")]
_STRENGTH = {"slightly": 1, "somewhat": 2, "tend to": 2, "moderately": 2, "fairly": 2, "mostly": 2.5, "": 3}
_STRENGTH |= {"very": 4, "strongly": 4, "extremely": 5, "completely": 5}
_DEGREE = re.compile(r"(?:({0}) )?(.+?)(?: ({0}))?".format("|".join(filter(None, _STRENGTH))))
_MIDDLE = re.compile(r"neither\b.*|neutral|undecided")


def is_non_answer(label: str) -> bool:
    return bool(_NON_ANSWER.fullmatch(key(label)))


def known_order(labels: Sequence[str]) -> list[str] | None:
    """The labels from low to high, if they are steps of a usual scale, or degrees of a word and its opposite."""
    keys = [key(label) for label in labels]
    scales: list[dict[str, float]] = [
        {word: place for place, step in enumerate(scale.split(", ")) for word in step.split("|")} for scale in _SCALES
    ]
    for places in [*scales, _degrees(keys)]:
        if len({places.get(word) for word in keys} - {None}) == len(keys):
            return sorted(labels, key=lambda label: places[key(label)])
    return None


def _degrees(keys: list[str]) -> dict[str, float]:
    parts = {word: found for word in keys if not _MIDDLE.fullmatch(word) and (found := _DEGREE.fullmatch(word))}
    words = {found[2] for found in parts.values()}
    negations = [(prefix + word, word) for word in words for prefix in ("not ", "no ", "non", "non-", "un", "dis")]
    for low, high in [*POLES, *_MORE_POLES, *negations]:
        if words <= {low, high} and (len(words) == 2 or (low, high) in POLES):
            signed = {word: _STRENGTH[x[1] or x[3] or ""] * (1 if x[2] == high else -1) for word, x in parts.items()}
            return dict.fromkeys(keys, 0.0) | signed
    return {}
