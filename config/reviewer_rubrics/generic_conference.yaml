id: generic_conference
venue: A general conference
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: soundness
    scale: [1, 5]
    description: the conclusions follow from what was done
  - name: significance
    scale: [1, 5]
    description: others would act differently for knowing the result
  - name: presentation
    scale: [1, 5]
    description: a reader in the field can follow the text and the figures
  - name: overall
    scale: [1, 10]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, strengths, weaknesses, questions]
decision:
  options: [accept, reject]
  threshold_dimension: overall
  threshold_value: 6
prompt_overrides:
  system_hint: >-
    Ask whether each claim is carried by a measurement, and whether a reader learns something.
  author_hint: >-
    State the question, the finding and its limits plainly. Claim no more than was measured.
