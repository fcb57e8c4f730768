# Each axis, with what a paper must say for it.
materials_traceable:
  - The paper identifies its materials, samples or data sets by their source.
  - The paper names its instruments and software, with models or versions.
protocol_specified:
  - The paper gives the steps of its method in order, with their amounts and settings.
  - The paper describes its controls, and which samples were included or excluded.
statistics_reported:
  - The paper states its sample sizes and its number of replicates.
  - The paper names its statistical tests, or defines its error bars.
data_availability:
  - The paper says where the data behind its results can be had.
  - The paper says where its analysis code can be had.
ethics_compliance:
  - The paper names the approval and consent for work on people or animals, or says that none was needed.
  - The paper declares its funding or competing interests.
