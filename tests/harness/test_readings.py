import pytest

from ari_hpc.harness.readings import MeasurementFailed, read_values
from ari_hpc.settings.experiment import Experiment

EXPERIMENT = Experiment(text="x", metric="score", goal="maximize")


def test_numbers_lists_and_flags_count_and_text_does_not():
    text = (
        '{"score": 1, "ok": true, "times": [1, 2.5], "fit": {"a": 3}, "psnr": NaN, "_sterile": 1}'
    )
    assert read_values(text, "It", EXPERIMENT) == {
        "score": 1,
        "ok": 1,
        "times": [1, 2.5],
        "fit.a": 3,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        ("score: 1", "should be a JSON object"),
        ("[1]", "should be a JSON object"),
        ('{"Score": 1}', "Did you mean `Score`"),
        ('{"score": "1.5"}', "not a number"),
        ('{"score": null}', "not a number"),
        ('{"score": []}', "not a number"),
        ('{"score": NaN}', "not a finite number"),
        ('{"score": [1, -Infinity]}', "`score` is -inf"),
        ('{"score": 1e999}', "not a finite number"),
        ('{"score": 1%s}' % ("0" * 5000), "not a finite number"),
        ('{"score": 1e308}', "beyond the limit"),
        ("[" * 100_000, "should be a JSON object"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_measurement(text, cause):
    with pytest.raises(MeasurementFailed, match=cause):
        read_values(text, "It", EXPERIMENT)
