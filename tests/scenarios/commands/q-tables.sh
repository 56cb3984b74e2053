# condor_q's default table has a line for each batch; -hold and -totals have layouts of their own.
submit <<'EOF'
executable = /bin/true
requirements = false
queue 5
EOF
batch() {
  condor_q "$@" | mask | sed -E "s/ID: $ID /ID:N /" |
    awk '$1 == "OWNER" { $1 = $1; print } /ID\.[0-9]/ { $1 = $3 = $4 = "-"; print }'
}
batch "$ID"
{ condor_hold "$ID.1"; condor_rm "$ID.0" "$ID.4"; } >&2
finish "$ID.0"
finish "$ID.4"
batch "$ID"
batch "$ID.2"
condor_q "$ID" -hold | mask | awk '/^ *ID\./ { print $1 }'
condor_q "$ID" -idle -af ProcId
condor_q "$ID" -totals | grep 'for query'
submit -batch-name named <<'EOF'
executable = /bin/true
hold = true
queue
EOF
batch "$ID"
echo "no job as JSON: $(condor_q "$ID.9" -json | wc -c)"
echo "none in the history: $(condor_history "$ID.9" -json | tr -d '\n')"
