#!/bin/bash
# Starts one MPI rank, under srun: rank.sh SHARED_MEMORY COMMAND... -- PROGRAM...
#
# COMMAND enters the container, and names SHARED_MEMORY as the source of a mount. That folder
# is made here, one for each machine, so that the ranks on a machine can share memory.
set -u
placeholder=$1
folder=/dev/shm/$placeholder-$SLURM_NODEID
shared_memory=$folder/shared
shift
container=()
until [[ $1 == -- ]]; do
  container+=("${1//$placeholder/$shared_memory}")
  shift
done
shift

# Only what MPI needs to find the other ranks, and Slurm's choice of GPUs.
passed=()
for name in $(compgen -e); do
  case $name in
    PMI_* | PMIX_* | *_VISIBLE_DEVICES | SLURM_JOB*ID | SLURM_STEP* | SLURM_NODELIST | \
      SLURM_PROCID | SLURM_LOCALID | SLURM_NODEID | SLURM_NTASKS)
      passed+=("$name=${!name}")
      ;;
  esac
done

# The last rank on a machine removes the folder. One may end before another has mounted it.
leave() {
  local here ended
  : >"$folder/ended-$SLURM_LOCALID"
  IFS=, read -ra here <<<"$SLURM_GTIDS"
  ended=("$folder"/ended-*)
  ((${#ended[@]} < ${#here[@]})) || rm -rf "$folder"
}
(umask 077 && mkdir -p "$shared_memory") || exit
trap leave EXIT

# When a rank fails, Slurm terminates the others, and srun gives the highest exit code of all.
# Theirs is 1, not 143, so that it does not hide the code of the one that failed.
trap 'kill $! 2>/dev/null; wait; exit 1' TERM USR1
"${container[@]}" env "${passed[@]}" "$@" &
wait $!
code=$?
exit $((code == 143 ? 1 : code))
