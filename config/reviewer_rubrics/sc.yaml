id: sc
venue: SC, the supercomputing conference
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: technical_soundness
    scale: [1, 5]
    description: timings are taken with care and results are checked for correctness
  - name: scalability
    scale: [1, 5]
    description: it shows how the result changes with problem size and with cores or machines
  - name: performance_insight
    scale: [1, 5]
    description: speed is explained by what the hardware can do
  - name: reproducibility
    scale: [1, 5]
    description: machine, compiler, flags and inputs are all on record
  - name: presentation
    scale: [1, 5]
    description: a reader in the field can follow the text and the figures
  - name: overall
    scale: [1, 5]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, strengths, weaknesses, artifact_remarks]
decision:
  options: [accept, reject]
  threshold_dimension: overall
  threshold_value: 4
prompt_overrides:
  system_hint: >-
    You review for high-performance computing. Distrust a speedup over an untuned baseline, a
    single problem size, and a time without its spread.
  author_hint: >-
    Give absolute rates beside speedups, name the hardware, and say whether scaling is strong or
    weak.
