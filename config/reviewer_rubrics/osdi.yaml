id: osdi
venue: OSDI
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: design
    scale: [1, 5]
    description: the design follows from the problem and its trade-offs are known
  - name: implementation
    scale: [1, 5]
    description: a real system was built and runs
  - name: evaluation
    scale: [1, 5]
    description: realistic workloads, tail behaviour and overheads are measured
  - name: novelty
    scale: [1, 5]
    description: it departs from how systems do this today
  - name: presentation
    scale: [1, 5]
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
    You review for computer systems. Want end-to-end results, a breakdown of where the gain comes
    from, and the cases in which the system loses.
  author_hint: >-
    Motivate with a measured problem. Give the cost of the design along with its gain.
