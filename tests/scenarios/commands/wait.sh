# condor_wait waits for a job, a number of jobs or all of them, and a held job keeps it waiting.
submit <<'EOF'
executable = /bin/true
hold = true
log = log
queue 3
EOF
await_event log 000
says condor_wait -wait 1 log
condor_release "$ID.1" >&2
says condor_wait log "$ID.1"
says condor_wait -num 1 log
condor_wait log "$ID" >waited &
{ condor_rm "$ID.0"; condor_release "$ID.2"; } >&2
wait $!
echo "exit $?: $(cat waited)"
condor_wait -status log "$ID.0" | mask
status 'no such log' condor_wait absent
