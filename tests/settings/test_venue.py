import pytest

from ari_hpc.errors import BadInput
from ari_hpc.settings.venue import read_venue, shipped_venues

CLEAN = """id: ours
venue: Our workshop
score_dimensions:
  - name: rigour
    scale: [1, 5]
    description: it is careful
text_sections: [summary]
"""


def read(tmp_path, text):
    file = tmp_path / "ours.yaml"
    file.write_bytes(text.encode())
    return read_venue(str(file))


def test_the_shipped_venues_load():
    names = "generic_conference iclr icml nature neurips osdi sc workshop"
    assert shipped_venues() == names.split()
    for name in shipped_venues():
        venue = read_venue(name.upper())
        assert (venue.id, venue.decision.threshold_dimension) == (name, "overall")
        assert 2 <= len(venue.search_dimensions) < len(venue.score_dimensions)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("score_dimensions", "Score-Dimensions").replace("rigour", "Rigour"),
        CLEAN.replace("[1, 5]", "1-5"),
        CLEAN.replace("[1, 5]", "[1, 2, 3, 4, 5]"),
        CLEAN.replace("[summary]", "[{name: summary, required: true}]")
        + "version: '2026'\nparams:",
    ],
)
def test_a_file_as_people_write_it(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "`score_dimensions` is missing"),
        ("- a list", "holds no keys"),
        (CLEAN + "\tdecision: [", "line 8"),
        (CLEAN.replace("score_dimensions", "score_dimension"), "write `score_dimensions`"),
        (CLEAN.replace("[1, 5]", "[5, 1]"), "lowest and then the highest"),
        (CLEAN.replace("[1, 5]", "high"), "score_dimensions.scale"),
        (CLEAN + "decision: {threshold_dimension: overall}", "from rigour"),
        ("score_dimensions: [{name: a, scale: 5}, {name: A, scale: 5}]", "only once"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(BadInput, match=message) as refusal:
        read(tmp_path, text)
    assert "ours.yaml" in str(refusal.value)


def test_a_mistyped_name():
    with pytest.raises(BadInput, match="Did you mean `neurips`"):
        read_venue("nuerips")
