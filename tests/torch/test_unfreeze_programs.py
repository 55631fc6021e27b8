"""A quick round of benchmarks/unfreeze_programs.py, held to what `unfreeze` and `check` promise."""

from benchmarks.unfreeze_programs import SEEDS, Outcome, tally, trial

PROGRAMS = 40


def test_generated_programs_get_no_false_assurance(tmp_path):
    counts = tally(trial(seed, tmp_path) for seed in SEEDS["development"][:PROGRAMS])
    one, two, checked = counts["one export"], counts["two exports"], counts["check, given exported_at"]
    assert not any(outcomes[Outcome.PROVED] for outcomes in counts.values())
    assert two[Outcome.SILENT] == 0
    assert one[Outcome.SILENT] <= 0.1 * PROGRAMS
    assert two[Outcome.RIGHT] >= 0.75 * PROGRAMS
    assert checked["wrong file, warned of"] >= 3 * checked["wrong file, passed"]
