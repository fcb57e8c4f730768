id: iclr
venue: ICLR
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: soundness
    scale: [1, 4]
    description: ablations show that the gain comes from what is said to cause it
  - name: contribution
    scale: [1, 4]
    description: it adds to what is understood about learning
  - name: presentation
    scale: [1, 4]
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
    You review for representation learning. New understanding counts for more than a new best
    score.
  author_hint: >-
    Say why the method works, and show it with ablations.
