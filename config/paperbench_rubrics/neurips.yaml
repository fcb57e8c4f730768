# Each axis, with what a paper must say for it.
claims_supported:
  - Each claim of the abstract is tested by an experiment or proved in the paper.
  - The paper compares with named baselines under the same conditions.
experimental_setup:
  - The paper describes the model and how it was trained, with the hyperparameters.
  - The paper says how the data was split, and how hyperparameters were chosen.
  - The paper states the hardware and the time that the experiments took.
code_data_available:
  - The paper says where its code can be had.
  - The paper names its data sets, and says where they can be had.
statistical_rigor:
  - The paper says how many seeds or runs are behind its main results.
  - The main results have error bars or a test, and the paper says of what kind.
ethics_limitations:
  - The paper states specific limits of its method or its evidence.
  - The paper discusses possible harms, or the licences and consent behind its data.
figures_consistent:
  - The captions of the figures and tables say what is shown, and in which units.
  - The numbers in the text agree with those in the tables and captions.
