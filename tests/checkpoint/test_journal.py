import pytest

from ari_hpc.checkpoint.journal import Journal, read_events
from ari_hpc.domain.events import NodePlanned, Started
from ari_hpc.errors import AriError

EVENTS = [Started(host="a"), NodePlanned(id="n", label="draft", direction="一行\n二行\u2028")]


def test_a_journal_cut_at_any_byte_reads_and_goes_on(tmp_path):
    file = tmp_path / "journal.jsonl"
    Journal(file).append(EVENTS)
    whole = file.read_bytes()
    for length in range(len(whole) + 1):
        file.write_bytes(whole[:length])
        kept = EVENTS[: whole[:length].count(b"\n")]
        assert list(read_events(file)) == kept
        Journal(file).append(EVENTS[:1])
        assert list(read_events(file)) == [*kept, EVENTS[0]]


def test_damage_in_the_middle_is_not_passed_over(tmp_path):
    file = tmp_path / "journal.jsonl"
    file.write_text("garbage\n")
    Journal(file).append(EVENTS)
    with pytest.raises(AriError, match="Line 1"):
        list(read_events(file))
