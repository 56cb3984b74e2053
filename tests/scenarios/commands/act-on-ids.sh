# What condor_hold, condor_release and condor_rm say, and where, when some of their ids fail.
submit <<'EOF'
executable = /bin/true
requirements = false
queue 4
EOF
tells condor_hold "$ID.0" "$ID.1"
tells condor_hold "$ID.0"
tells condor_hold "$ID.0" "$ID.2" "$ID.9"
tells condor_hold "$ID.0" "$ID.9"
tells condor_release "$ID.3"
tells condor_release "$ID.3" "$ID.0"
tells condor_release "$ID.9"
tells condor_rm "$ID.9" "$ID.1"
attr "$ID" JobStatus
