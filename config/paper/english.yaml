# The sentences that come from the measurements, and not from a model.
untitled: A measured search for better code
byline: Written by the language model {writer}, with ari-hpc
abstract: Abstract
introduction: Introduction
related_work: Related work
method: Method
setup: Experimental set-up
results: Results
ablations: Ablations
failures: What failed
limitations: Limitations
conclusion: Conclusion
artifact: Artifact and authorship
references: References

node: node {number}
baseline: baseline
variant: variant
comma: ", "
table: "Table {number}: {caption}"

hypothesis: "The hypothesis was this: {hypothesis}"
not_searched: Related work was not searched.
none_found: A search for related work returned nothing.
also_related: "These works came up as related: {citations}."
steps: "The best variant came about in these steps, each given as the task that was set:"
step: "{node} ({label})."
diff: "This is how its code differs from the starting files:"
diff_is_cut: The rest of the change is in the artifact.

searched: A best-first tree search tried {count} nodes, the start included. In each, the model {agent} changed the code of its parent.
hardware: "The best variant ran on this hardware and image:"
by_evaluator: Every number comes from the researcher's evaluator, run in a fresh sandbox on a copy of the files.
self_measured: Every number was written by the variant's own script, run in a fresh sandbox on a copy of the files.
confirmed: At the end, the leading candidates and any baseline were measured again in {repeats} rounds, interleaved on one machine, with fresh seeds.
intervals: A ± marks half of the 95% interval by Student's t. Where it is absent, the repeats agreed or there was only one.

headline: The best variant, {node}, measures `{metric}` = {best}.
headline_of_baseline: No variant was ranked ahead of the start. The baseline measures `{metric}` = {best}.
against: The baseline measures `{metric}` = {baseline}.
lower: The best variant's `{metric}` is {ratio} lower than the baseline's.
higher: The best variant's `{metric}` is {ratio} higher than the baseline's.
improved: In paired runs, the difference in `{metric}` is {gain} (95% interval {low} to {high}).
within_noise: The difference is within noise, so no gain is claimed.
unconfirmed: This result was not confirmed by measuring again.
by_judge: No metric was fixed in advance, so a model's review chose the best variant.
see: Table {table} gives the measurements.
see_comparison: Figure {figure} shows them with their intervals.
see_progress: Figure {figure} follows the search.
see_series: Figure {figure} shows `{name}` in detail.
compared_again: The leading candidates, as measured again at the end.
compared_once: The results, as measured during the search.
figure_comparison: "`{name}` of the compared variants, with 95% intervals, which a marker may hide."
figure_progress: "`{name}` of each measured node during the search, with 95% intervals."
figure_series: "`{name}`, with 95% intervals where the repeats differ."
lineage: Table {table} shows what each step on the way to the best variant contributed.
lineage_caption: The best lineage, as measured during the search.
ablated: "These nodes took a part out of their parent; Table {table} has the outcome:"
ablations_caption: Each ablation below its parent, as measured during the search.
no_ablations: No separate ablation was run.

none_failed: No node failed.
failed: "Failed nodes, by cause:"
cause: "{cause} ({count} of them)"
failed_examples: "Some of their last messages:"
causes:
  measurement: the code or its measurement did not run through
  constraint: a constraint was broken
  timeout: out of time
  memory: out of memory
  sterile: nothing was changed
  disqualified: the measurement was gamed
  files: too many or too large files
  lost: lost by the cluster

one_setting: The results hold for this hardware and these inputs, and nothing else was tried.
limit_in_process: The evaluator loaded the code that was being improved, so the results were measured inside the candidate's process.
limit_other_measurement: The result is not compared with the starting code, since the search changed what is measured or how.
limit_self_measured: The code that was being improved also took the measurements, and only a model checked it for honesty.
untested: "These claims were planned, but have no evidence and are not made:"
breaches: "The best result does not meet the metric contract:"
removed: "These statements were removed from the draft, since nothing that was measured or found supports them. Their numbers are masked."

authorship: A language model wrote this paper's prose and the experiment's code. Its tables and figures are drawn from recorded measurements, and a program checked the numbers in the text against them. No person has reviewed it.
digest: "The artifact holds the code, its inputs and a script that measures it again. Its digest is:"
