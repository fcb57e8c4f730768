id: neurips
venue: NeurIPS
params: {num_reviews_ensemble: 3}
score_dimensions:
  - name: quality
    scale: [1, 4]
    description: the method is correct and the experiments can tell it from its rivals
  - name: originality
    scale: [1, 4]
    description: it shows something that earlier work does not
  - name: significance
    scale: [1, 4]
    description: the community is likely to build on it
  - name: clarity
    scale: [1, 4]
    description: an expert could repeat the work from the text
  - name: overall
    scale: [1, 6]
    description: your recommendation, from a clear no to a clear yes
text_sections: [summary, strengths, weaknesses, questions, limitations]
decision:
  options: [accept, reject]
  threshold_dimension: overall
  threshold_value: 4
prompt_overrides:
  system_hint: >-
    You review for machine learning. Look for several seeds, error bars, tuned baselines and a
    frank account of limits.
  author_hint: >-
    Report seeds, intervals and the compute used. Keep test data apart from every choice.
