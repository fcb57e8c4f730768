"""The claim-evidence gate: derives a paper's numbers again from the reports, with no model."""
