# A scheduler-universe job runs in its own folder, has no slot, knows its id and can be removed.
program job.sh <<'EOF'
[[ $PWD == "$HERE" ]] && echo in place
echo "$CONDOR_ID"
[[ $1 == stay ]] && exec sleep 80
exit 3
EOF
submit <<'EOF'
universe = scheduler
executable = job.sh
output = out
log = log
queue
EOF
finish
mask <out
attr "$ID" JobUniverse JobStatus ExitCode RemoteHost
events log
submit <<'EOF'
universe = scheduler
executable = job.sh
arguments = stay
log = log2
queue
EOF
await_event log2 001
await "$ID" JobStatus $RUNNING
condor_rm "$ID" >&2
finish
attr "$ID" JobStatus
await_event log2 009
