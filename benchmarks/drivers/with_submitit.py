"""Runs in submitit's own environment: JOBS WIDTH COMMAND…"""

import sys

import submitit

jobs, width, *command = sys.argv[1:]
executor = submitit.SlurmExecutor("submitit")
executor.update_parameters(array_parallelism=int(width), time=5)
with executor.batch():
    submitted = [
        executor.submit(submitit.helpers.CommandFunction(command)) for _ in range(int(jobs))
    ]
for job in submitted:
    job.result()
