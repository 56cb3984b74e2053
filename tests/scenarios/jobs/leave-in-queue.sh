# With leave_in_queue a completed job stays, until an edit or a removal makes the expression false.
submit <<'EOF'
executable = /bin/true
leave_in_queue = JobStatus == 4
log = log
queue 2
EOF
await "$ID" JobStatus $COMPLETED
condor_wait log
condor_q "$ID" -af ProcId ExitCode
echo "in the history: $(condor_history "$ID" -af ProcId | wc -l)"
status 'hold of a completed job' condor_hold "$ID.0"
says condor_rm "$ID.0"
says condor_qedit "$ID.1" LeaveJobInQueue false
finish
attr "$ID" JobStatus ExitCode
events log 0
events log 1
