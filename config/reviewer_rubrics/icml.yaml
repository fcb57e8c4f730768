id: icml
venue: ICML
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: claims_and_evidence
    scale: [1, 4]
    description: each claim has an experiment that could have refuted it
  - name: experimental_design
    scale: [1, 4]
    description: data, metrics and baselines suit the question
  - name: originality
    scale: [1, 4]
    description: the idea or the insight is new
  - name: presentation
    scale: [1, 4]
    description: a reader in the field can follow the text and the figures
  - name: overall
    scale: [1, 5]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, strengths, weaknesses, questions]
decision:
  options: [accept, reject]
  threshold_dimension: overall
  threshold_value: 4
prompt_overrides:
  system_hint: >-
    You review for machine learning. Take the claims one at a time, and find the evidence for
    each.
  author_hint: >-
    List the claims early, and tie each to the experiment that tests it.
