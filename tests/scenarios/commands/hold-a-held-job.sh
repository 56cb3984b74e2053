# condor_hold takes over a job that something else held, after which it counts as the user's hold.
submit <<'EOF'
executable = /bin/true
hold = true
queue 2
EOF
tells condor_hold "$ID.0"
attr "$ID" HoldReasonCode NumHolds
tells condor_hold "$ID.0" "$ID.1"
