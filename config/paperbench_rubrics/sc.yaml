# Each axis, with what a paper must say for it.
env_reconstructable:
  - The paper names the processor or accelerator, and how many were used.
  - The paper names the compiler or runtime and the libraries, with their versions.
  - The paper gives the build flags, or a container image or modules.
data_available:
  - The paper says where its code can be had.
  - The paper says where its inputs can be had, or how to generate them.
execution_specified:
  - The paper gives the problem sizes and the parameters of its runs.
  - The paper says how many threads or ranks ran, and how they were placed.
  - The paper says what was timed, and how often it was repeated.
figures_consistent:
  - The captions of the figures and tables say what is shown, and in which units.
  - The numbers in the text agree with those in the tables and captions.
scaling_consistent:
  - The paper says whether its scaling is strong or weak, and from which base.
  - The speedups and efficiencies follow from the times that are given.
conclusion_supported:
  - Each claim of the conclusion rests on a measurement in the paper.
  - The baseline is described well enough to judge whether the comparison is fair.
