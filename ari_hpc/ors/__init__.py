"""Whether a paper reproduces: rubrics, running `reproduce.sh`, and grading, as PaperBench does."""
