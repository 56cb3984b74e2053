# condor_history stops at -since, and both listings can read an event log in place of the pool.
submit <<'EOF'
executable = /bin/true
hold = true
log = job.log
queue 4
EOF
for proc in 0 1 2; do condor_rm "$ID.$proc" >&2; finish "$ID.$proc"; done
procs() { echo "${*//$ID/ID}: $(condor_history "$ID" "$@" -af ProcId | paste -sd' ')"; }
procs -since "$ID.0"
procs -since "$ID.1" -constraint 'ProcId != 1'
procs -since "ClusterId == $ID && ProcId == 0" -match 1
procs -since "$ID"
procs -forwards -limit 2
status "-since with -forwards" condor_history -forwards -since "$ID"
condor_q -userlog job.log -af ProcId JobStatus
condor_history -userlog job.log -constraint 'JobStatus == 3' -af ProcId
condor_q "$ID" -xml -attributes ProcId,JobStatus,Cmd | grep -E 'class|"(ProcId|JobStatus|Cmd)"'
status "a missing file" condor_history -file absent
status "an unknown submitter" condor_q -submitter nobody-at-all
