# Holding a running job stops its process, and a release starts it again from the beginning.
program job.sh <<'EOF'
trap 'echo stopped >>"$HERE/story"; exit 1' TERM
echo started >>"$HERE/story"
poll test -e "$HERE/go"
EOF
submit <<'EOF'
executable = job.sh
log = log
queue
EOF
poll test -s story
await_event log 001
says condor_hold "$ID.0"
await_event log 012
attr "$ID" JobStatus HoldReasonCode
poll grep -q stopped story
touch go
says condor_release "$ID.0"
finish
cat story
attr "$ID" JobStatus ExitCode NumJobStarts NumHolds
events log
