id: workshop
venue: A workshop
params: {num_reviews_ensemble: 2}
score_dimensions:
  - name: promise
    scale: [1, 5]
    description: the idea is worth pursuing further
  - name: soundness
    scale: [1, 5]
    description: the early evidence is honestly obtained
  - name: presentation
    scale: [1, 5]
    description: a reader in the field can follow the text and the figures
  - name: overall
    scale: [1, 5]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, strengths, weaknesses]
decision:
  options: [accept, reject]
  threshold_dimension: overall
  threshold_value: 3
prompt_overrides:
  system_hint: >-
    You review work in progress. A small study or a negative result is welcome if it is honest.
  author_hint: >-
    Be brief. Say what is known so far, and what should be tried next.
