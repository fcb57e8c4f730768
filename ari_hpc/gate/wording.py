"""The words by which a sentence compares, hedges and connects.

Those that start with `<` stand for Japanese particles, which follow the word that they mark.
"""

from typing import Literal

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
