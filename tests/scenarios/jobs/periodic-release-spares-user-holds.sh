# periodic_release frees a job that was submitted on hold, but never one that condor_hold stopped.
submit <<'EOF'
executable = /bin/true
requirements = false
periodic_release = true
queue
EOF
by_user=$ID
condor_hold "$ID" >&2
submit <<'EOF'
executable = /bin/true
hold = true
periodic_release = time() > QDate + 1
queue
EOF
finish
attr "$ID" JobStatus LastHoldReasonCode
attr "$by_user" JobStatus HoldReasonCode
