#!/bin/sh
# `mpirun` inside a sandbox that spans machines. It asks the harness, which alone can reach Slurm.
set -eu
exchange=${0%/bin/*}
ranks=$ARI_RANKS
while [ $# -gt 0 ]; do
  case $1 in
    -n | -np | --n | --np) ranks=$2 && shift ;;
    -x) case $2 in *=*) export "${2?}" ;; esac && shift ;;
    --bind-to | --map-by) shift ;;
    --oversubscribe | --allow-run-as-root) ;;
    -*) echo "mpirun: here it takes only -n and -x, not $1" >&2 && exit 2 ;;
    *) break ;;
  esac
  shift
done

quoted() { printf "'%s' " "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

launch=mpi$$x$(od -An -N4 -tx1 /dev/urandom | tr -d ' ')
unset CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES # each machine has its own
{
  export -p
  echo "cd $(quoted "$PWD")"
  # In containers of their own, two ranks could get the same process id. Open MPI then takes the
  # other's shared memory for its own, and crashes. So each rank first uses up some ids.
  echo 'while : & wait; [ $! -lt $((64 + 16 * SLURM_LOCALID)) ]; do :; done'
  for word; do quoted "$word"; done
  echo '; exit'
} >"$exchange/$launch.sh"
echo "$launch $ranks" >"$exchange/ranks"

until [ -s "$exchange/$launch.exit" ]; do sleep 0.02; done
cat "$exchange/$launch.out"
cat "$exchange/$launch.err" >&2
exit "$(cat "$exchange/$launch.exit")"
