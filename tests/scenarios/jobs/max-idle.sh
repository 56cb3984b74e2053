# With max_idle a cluster makes more jobs only as its idle ones go, and its log says when it ends.
submit <<'EOF'
executable = /bin/true
requirements = Go =?= true
max_idle = 2
log = log
queue 5
EOF
queued() { [[ $(condor_q "$ID" -af ProcId | paste -sd' ') == "$1" ]] && echo "queued: $1"; }
poll queued '0 1'
condor_rm "$ID.0" >&2
poll queued '1 2'
condor_qedit "$ID" Go true >&2
await_event log 036
for proc in 0 1 2 3 4; do finish "$ID.$proc"; done
attr "$ID" ProcId JobStatus
grep -oE '^03[56]|Materialized [0-9]+ jobs' log
