# No core dumps onto the shared file system.
ulimit -c 0
# These name the submitting machine's folders, which this one may lack.
[ -d "${TMPDIR:-/tmp}" ] || unset TMPDIR
unset XDG_RUNTIME_DIR ARI_LOCAL_TASK_INDEX
