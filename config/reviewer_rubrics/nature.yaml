id: nature
venue: Nature
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: advance
    scale: [1, 5]
    description: it changes what a field believes or can do
  - name: strength_of_evidence
    scale: [1, 5]
    description: controls and independent lines of evidence rule out other explanations
  - name: statistics
    scale: [1, 5]
    description: sample sizes, tests and error bars are fitting and stated
  - name: breadth
    scale: [1, 5]
    description: it matters to scientists in other fields
  - name: presentation
    scale: [1, 5]
    description: a reader in the field can follow the text and the figures
  - name: overall
    scale: [1, 5]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, major_concerns, minor_concerns]
decision:
  options: [accept, revise, reject]
  threshold_dimension: overall
  threshold_value: 4
prompt_overrides:
  system_hint: >-
    You referee for a general science journal. The larger the claim, the more rival explanations
    must be excluded.
  author_hint: >-
    Write for a scientist from another field. Lead with the finding, and define every error bar.
