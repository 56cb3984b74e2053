# NumHolds and NumHoldsByReason count a job's holds, and a release moves the reason to LastHoldReason.
submit <<'EOF'
executable = /bin/true
requirements = false
hold = true
queue
EOF
report() {
  attr "$ID" JobStatus NumHolds NumHoldsByReason.SubmittedOnHold NumHoldsByReason.UserRequest \
    HoldReasonCode LastHoldReasonCode LastHoldReason | anonymous
}
report
condor_release "$ID" >&2
report
condor_hold "$ID" >&2
condor_release "$ID" >&2
report
condor_hold "$ID" -reason again >&2
condor_rm "$ID" >&2
finish
report
