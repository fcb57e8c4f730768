"""A sentence's clauses, and the words by which it compares, hedges and connects.

Words that start with `<` stand for Japanese particles, which follow the word that they mark.
"""

from collections.abc import Iterable, Set
from typing import Literal

from ari_hpc.gate.tokens import Token

Direction = Literal["up", "down", "better", "worse", "faster", "slower"]
Hedge = Literal["about", "above", "below"]


def words(text: str, verbs: str = "") -> frozenset[str]:
    """The verbs in all their regular forms."""
    stems = ((verb, verb.removesuffix("e")) for verb in verbs.split())
    forms = (f"{verb} {verb}s {stem}es {stem}ed {stem}ing" for verb, stem in stems)
    return frozenset(f"{text} {' '.join(forms)}".split())


_BEATS = words("beat beats beating beaten leads led tops outruns", "outperform surpass outscore")
_LOSES = words("lags lagged lagging", "underperform trail")
_DIRECTIONS: dict[Direction, frozenset[str]] = {
    "up": words(
        "higher greater larger bigger longer long large high many much more above rose risen grew "
        "grown growth overhead extra additional up uplift multiplies multiplied upward",
        "increase raise rise grow climb boost lift add exceed lengthen inflate enlarge expand jump "
        "swell elevate balloon soar surge",
    ),
    "down": words(
        "less fewer smaller shorter below fell fallen reduction drop drops dropped dropping cut "
        "cuts cutting shrank shrunk savings cheaper down trimmed sank dips dipped leaner lighter",
        "lower reduce decrease fall shrink save shorten decline trim shave slash eliminate remove "
        "diminish sink undercut plummet",
    ),
    "better": _BEATS
    | words(
        "better superior improvement ahead advantage lead edge margin buys bought",
        "improve gain enhance",
    ),
    "worse": _LOSES
    | words(
        "worse inferior poorer degradation deterioration regression behind short deficit shortfall "
        "penalty hurt hurts loses lost",
        "worsen degrade deteriorate regress sacrifice",
    ),
    "faster": words(
        "faster quicker fast quickly speedup speedups speeds sped sooner earlier acceleration",
        "accelerate outpace",
    ),
    "slower": words("slower slowly slowdown later", "slow"),
}
DIRECTIONS: dict[str, Direction] = {
    word: direction for direction, each in _DIRECTIONS.items() for word in each
}
SUPERLATIVES: dict[str, Direction] = {
    **dict.fromkeys(words("highest largest greatest biggest longest most costliest"), "up"),
    **dict.fromkeys(words("lowest smallest least fewest shortest cheapest"), "down"),
    **dict.fromkeys(words("fastest quickest"), "faster"),
    "slowest": "slower",
    "best": "better",
    "worst": "worse",
    "poorest": "worse",
}
NOT_OF_ALL = words("second third next far until then its one some aside except excluding")
OPPOSITES: dict[Direction, Direction] = {"faster": "slower", "better": "worse", "up": "down"}
ONLY_AFTER_AS = words("long large high many much fast")
ONLY_AFTER_A_NUMBER = words("earlier later extra additional short")
SPEED = words("speed performance efficient quality")

# What is compared with follows these, or these and a preposition.
TAKES_REFERENCE = (
    _BEATS
    | _LOSES
    | words("than over versus vs against above below behind from unlike", "exceed undercut outpace")
)
BEFORE_REFERENCE = words(
    "compared relative comparison respect ahead superior inferior opposed contrast than short "
    "instead place",
    "improve",
)
PREPOSITIONS = words("to with on upon of for in by under using")
OWNED_BY = words("for with in by of on under using (")

HEDGES: dict[str, Hedge] = {
    **dict.fromkeys(words("about approximately approx roughly around nearly almost"), "about"),
    **dict.fromkeys(words("some circa ≈ ~"), "about"),
    **dict.fromkeys(words("over above exceeds exceeding least > ≥"), "above"),
    **dict.fromkeys(words("under below within most < ≤"), "below"),
}
ARTICLES = words("the a an its their our that those this only just merely mere fully 's")
COPULAS = words("of is was are were equals : = ( ) —")
# What may stand between a node or a metric and its number.
GLUE = (
    ARTICLES
    | COPULAS
    | HEDGES.keys()
    | words(
        "be been being at in has had have which whose it now stands stood took ran runs got gets "
        "came comes remains stays value mean still then already itself alone",
        "achieve attain score obtain take need require record yield give deliver sustain measure "
        "use show report reach finish complete manage consume post average",
    )
)
LOOSE_GLUE = GLUE | DIRECTIONS.keys() | words("to from , with than went goes amounts")
AFTER_A_RESULT = DIRECTIONS.keys() | words(
    "and or but for with in on at to than while whereas when which compared versus vs against over "
    "under after before respectively from by as is was of , ; : ( ) [ ] ± — – - → 's "
    "<to <from <than <above <below <object"
)
STARTS = words("from versus vs against")  # a number after these is what is compared with
CLAUSE_ENDS = words("; while whereas but although though yet whilst")
OPENS_AN_ASIDE = words("although though while whereas when since because despite after whilst")
DIFFERENCES = words("difference gap margin", "differ change separate")
RATIOS = words("factor ratio speedup speedups slowdown")
CHANGE_NOUNS = (
    DIFFERENCES
    | RATIOS
    | words("gain drop increase decrease reduction improvement rise advantage lead saving overhead")
    | words("extra additional")
)
INTERVALS = words("interval ci confidence")
DEVIATIONS = words("deviation sd std")
REPEATS = words("seeds runs repeats repetitions trials rounds measurements")
RANGES = words("span spans", "range vary")
PEAKS = words("peak theoretical roofline ceiling")
THRESHOLDS = words("limit budget tolerance threshold cache")
NEGATIONS = words("not no never neither nor cannot isn't wasn't doesn't didn't without none")
UNASSERTED = words(
    "may might could would should whether if will can hypothesis hypothesize hypothesise expect "
    "expected aim aims goal task future possibly potentially untested unverified"
)
ANY_NODE = RANGES | words(
    "variant variants nodes candidates attempts another other others worst best lowest highest "
    "slowest fastest between ablation ablations ablated"
)
COUNTED = words("nodes variants attempts candidates")

_NOTHING = Token()
_JOINS = words("± to and – - → , vs versus")
_QUANTIFIERS = words("more less fewer greater above below exceeds exceeding")


class Sentence:
    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.words = {token.word for token in tokens}
        self.nodes = [at for at, token in enumerate(tokens) if token.node]
        self.metrics = [at for at, token in enumerate(tokens) if token.metrics is not None]
        self.numbers = [at for at, token in enumerate(tokens) if token.number]
        self.cues = [at for at in range(len(tokens)) if self._is_cue(at)]
        self._clauses = self._number_clauses()
        # In `2.5 ± 0.1 s` and `from 3 to 2 ms`, the unit is the first number's too.
        for at in reversed(self.numbers):
            token, later = self[at], self[at + 2]
            if self[at + 1].word in _JOINS and later.number and not (token.unit or token.mark):
                token.unit, token.mark = later.unit, later.mark

    def __getitem__(self, at: int) -> Token:
        return self.tokens[at] if 0 <= at < len(self.tokens) else _NOTHING

    def skip(self, at: int, step: int, words: Set[str], *, metrics: bool = False) -> int:
        """The next place that holds none of these."""
        at += step
        while self[at].word in words or (metrics and self[at].metrics is not None):
            at += step
        return at

    def in_clause(self, at: int, places: Iterable[int]) -> list[int]:
        return [place for place in places if self._clauses[place] == self._clauses[at]]

    def lead(self, at: int) -> int:
        """The place before a number, its hedges aside."""
        before = self.skip(at, -1, (HEDGES.keys() | ARTICLES | {"than"}) - {"'s"})
        if self[before + 1].word in ("than", "least", "most") and self.hedge(at):
            before -= 1
        if self[before].word == "to" and self[before - 1].word == "close":
            before -= 2
        return before

    def hedge(self, at: int) -> Hedge | None:
        word, earlier = self[at - 1].word, self[at - 2].word
        if self[at + 1].word in ("<above", "<below"):
            return HEDGES[self[at + 1].word[1:]]
        if word == "than" and earlier in _QUANTIFIERS:
            is_above = (earlier in ("more", "greater")) != (self[at - 3].word in ("no", "not"))
            return "above" if is_above else "below"
        if word in ("a", "an"):
            return HEDGES.get(earlier)
        return "about" if (earlier, word) == ("close", "to") else HEDGES.get(word)

    def cue_after(self, at: int) -> int | None:
        """As in `3× faster`, and `a 12% time reduction`."""
        after = self.skip(at, 1, words("as relative absolute - 's"), metrics=True)
        return after if after in self.cues and self[after].word not in ("up", "down") else None

    def direction(self, at: int) -> Direction | None:
        """Of a number, or of a cue itself."""
        aside = next((n for n in range(at, len(self.tokens)) if self._opens_a_remark(n)), None)
        own = [cue for cue in self.in_clause(at, self.cues) if aside is None or cue < aside]
        # One that follows another number is that number's.
        free = [cue for cue in own if cue not in map(self.cue_after, self.numbers)] or own
        nearest = [self.cue_after(at), *(cue for cue in free[::-1] if cue < at), *free]
        cue = at if at in own else next((each for each in nearest if each is not None), None)
        if cue is None:
            return None
        direction = DIRECTIONS[self[cue].word]
        if self[cue].word in ("longer", "long", "shorter") and not self.in_clause(
            cue, self.metrics
        ):
            return "slower" if direction == "up" else "faster"
        if direction in ("up", "down") and SPEED & {self[cue + n].word for n in range(-2, 3)}:
            return "faster" if direction == "up" else "slower"
        return OPPOSITES.get(direction, direction) if self[cue - 1].word == "less" else direction

    def _opens_a_remark(self, at: int) -> bool:
        return self[at].word == "which" and self[at + 1].word in UNASSERTED | {"matters", "makes"}

    def _is_cue(self, at: int) -> bool:
        word, before, after = self[at].word, self[at - 1], self[at + 1]
        if word in ONLY_AFTER_AS:
            return before.word == "as" and bool(self[at - 2].number)
        if word in ONLY_AFTER_A_NUMBER:
            return bool(before.number or after.number) or after.word == "of"
        if word in ("up", "down"):
            is_particle = bool(self.words & {"speeds", "sped", "speed", "slows", "slowed"})
            return (after.word in ("from", "by") or bool(after.number)) and not is_particle
        if word in _QUANTIFIERS and (
            after.number or (after.word == "than" and self[at + 2].number)
        ):
            return False  # a hedge
        gives_way = word in ("more", "less", "falls", "fell") and after.word in DIRECTIONS
        return word in DIRECTIONS and not gives_way

    def _number_clauses(self) -> list[int]:
        numbers, clause, has_result, is_aside = [], 0, False, self[0].word in OPENS_AN_ASIDE
        for at, token in enumerate(self.tokens):
            has_result |= bool(token.number) or at in self.cues
            is_new_subject = (
                token.word == "and"
                and self[self.skip(at, 1, ARTICLES)].node
                and not self[at - 1].node
                and has_result
            )
            if token.word in CLAUSE_ENDS or is_new_subject or (is_aside and token.word == ","):
                clause, has_result, is_aside = clause + 1, False, is_aside and not at
            numbers.append(clause)
        return numbers
