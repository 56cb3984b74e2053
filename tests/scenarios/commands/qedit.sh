# condor_qedit sets expressions in both of its forms, and changes nothing if any part is refused.
submit <<'EOF'
executable = /bin/true
request_memory = 1000000
queue 2
EOF
refused() { tells "$@" | grep -E 'Update|Failed to|failed\.|^exit'; }
says condor_qedit "$ID" Note '"edited"' Level -1
says condor_qedit "$ID.1" 'Twice = Level * 2' 'Path="c:\temp"'
says condor_qedit -constraint "ClusterId == $ID && ProcId == 0" Twice 5
refused condor_qedit "$ID.0" Note 1 ProcId 7
refused condor_qedit "$ID.0" Owner '"another"'
refused condor_qedit "$ID.0" Note '1 +'
refused condor_qedit "$ID.0" 'two words' 1
refused condor_qedit "$ID.0" "$ID.9" Note 1
status 'no match' condor_qedit -constraint false Note 1
status 'no value' condor_qedit "$ID" Note
attr "$ID" Note Level Twice Path
condor_q "$ID.1" -af:r Twice
says condor_qedit "$ID.1" RequestMemory 128
finish "$ID.1"
attr "$ID" JobStatus RequestMemory
