"""A venue: what its reviewers look for. It sets the judge's axes and the paper's review."""

import re
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ari_hpc.errors import BadInput, suggest
from ari_hpc.resources import CONFIG
from ari_hpc.settings.documents import is_blank, normal_key, parse_mapping, read_text
from ari_hpc.settings.fields import OneOrMore, absolute, validate

DEFAULT_VENUE = "generic_conference"
MAX_DIMENSIONS = 16

_SHIPPED = CONFIG / "reviewer_rubrics"
# These say nothing about a step of an experiment.
_ABOUT_THE_PAPER = re.compile(
    r"overall(_score|_rating)?|confidence|presentation|clarity|writing(_quality)?"
)


def _as_key(name: str) -> str:
    key = re.sub(r"[\W_]+", "_", name.lower()).strip("_")
    if key in ("", "reason", "hard_coded", "decision"):  # the forms' own fields
        raise ValueError("give it another name")
    return key


def _as_range(scale: object) -> object:
    """`[1, 5]`, `1-5`, `1..5` and `5` are the same scale, and so is a list of all its marks."""
    if isinstance(scale, str):
        ends = re.fullmatch(r"(-?\d+)(?:\s*(?:-|–|\.\.|to)\s*(\d+))?", scale.strip())
        if not ends:
            raise ValueError("write the lowest and the highest mark, like [1, 5]")
        scale = [*filter(None, ends.groups())]
    if isinstance(scale, list) and scale:
        return scale[0] if len(scale) > 1 else 1, scale[-1]
    return scale


def _rising(scale: tuple[int, int]) -> tuple[int, int]:
    if scale[0] >= scale[1]:
        raise ValueError("write the lowest and then the highest mark, like [1, 5]")
    return scale


Key = Annotated[str, Field(max_length=60), AfterValidator(_as_key)]
Words = Annotated[str, Field(max_length=4000)]


class _Part(BaseModel):
    """The original ARI's files hold further keys, so only one that looks mistyped is refused."""

    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, str) and "name" in cls.model_fields:
            return {"name": given}
        if not isinstance(given, dict):
            return given
        fields = {normal_key(key): value for key, value in given.items()}
        for key in fields.keys() - cls.model_fields.keys():
            if meant := get_close_matches(key, cls.model_fields, n=1, cutoff=0.8):
                raise ValueError(f"`{key}` is not a key; write `{meant[0]}`")
        return {key: value for key, value in fields.items() if not is_blank(value)}


class Dimension(_Part):
    name: Key
    scale: Annotated[tuple[int, int], BeforeValidator(_as_range), AfterValidator(_rising)]
    description: Words = ""


class TextSection(_Part):
    name: Key


class Params(_Part):
    num_reviews_ensemble: Annotated[int, Field(ge=1, le=9)] = 3


class Decision(_Part):
    options: Annotated[OneOrMore[Words], Field(min_length=2)] = ["accept", "reject"]  # best first
    threshold_dimension: Key | None = None
    threshold_value: float | None = None


class Hints(_Part):
    system_hint: Words = ""  # for reviewers
    author_hint: Words = ""


class Venue(_Part):
    id: Words
    venue: Words
    params: Params = Params()
    score_dimensions: Annotated[list[Dimension], Field(min_length=1, max_length=MAX_DIMENSIONS)]
    text_sections: Annotated[list[TextSection], Field(max_length=MAX_DIMENSIONS)] = [
        TextSection(name=name) for name in ("summary", "strengths", "weaknesses")
    ]
    decision: Decision = Decision()
    prompt_overrides: Hints = Hints()

    @model_validator(mode="after")
    def _names_fit(self) -> Self:
        names = [dimension.name for dimension in self.score_dimensions]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"name the dimension `{twice[0]}` only once")
        if self.decision.threshold_dimension not in (None, *names):
            raise ValueError(f"choose the `threshold_dimension` from {', '.join(names)}")
        return self

    @property
    def search_dimensions(self) -> list[Dimension]:
        return [each for each in self.score_dimensions if not _ABOUT_THE_PAPER.fullmatch(each.name)]


def shipped_venues() -> list[str]:
    return sorted(file.stem for file in _SHIPPED.glob("*.yaml"))


def is_file_name(venue: str) -> bool:
    return "/" in venue or venue.lower().endswith((".yaml", ".yml"))


def read_venue(venue: str = DEFAULT_VENUE) -> Venue:
    """`venue` is a shipped one's id, or a file."""
    known, name = shipped_venues(), normal_key(venue).replace(" ", "_")
    if not is_file_name(venue) and name not in known:
        advice = suggest(name, known, f"Name a YAML file, or one of {', '.join(known)}.")
        raise BadInput(f"There is no venue `{venue}`.", advice)
    file = absolute(venue) if is_file_name(venue) else _SHIPPED / f"{name}.yaml"
    fields = {"id": file.stem, "venue": file.stem, **parse_mapping(read_text(file), str(file))}
    return validate(Venue, fields, lambda _: str(file), depth=4)
