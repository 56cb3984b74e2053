# What the same commands say for clusters, owners and constraints, and when they match nothing.
submit <<'EOF'
executable = /bin/true
requirements = false
+Home = "$ENV(PWD)"
queue 3
EOF
named() { sed -E "s/== $ID\b/== ID/; s|$HERE|HERE|"; }
tells condor_release "$ID"
tells condor_hold "$ID" -constraint 'ProcId > 1' | named
tells condor_hold "$ID" 99999999 | named
tells condor_hold "$ID"
tells condor_release -const "Iwd == \"$HERE\" && ProcId == 0" | named
tells condor_release "$ID" "$ID.1"
tells condor_rm -constraint false
tells condor_rm nobody_at_all
status 'bad constraint' condor_rm -constraint 'ProcId >'
status 'no jobs named' condor_rm
status '-all and an id' condor_rm -all "$ID"
status 'unknown flag' condor_rm -bogus "$ID"
attr "$ID" JobStatus
