# A job that passes allowed_job_duration or allowed_execute_duration is held, each with its code.
submit <<'EOF'
executable = /bin/sleep
arguments = 80
allowed_job_duration = 2
queue
EOF
first=$ID
# Deferred, because HTCondor 23.9 overlooks this limit if the job starts in the second of its claim.
submit <<EOF
executable = /bin/sleep
arguments = 80
allowed_execute_duration = 1
deferral_time = $(($(date +%s) + 4))
deferral_window = 60
queue
EOF
for cluster in "$first" "$ID"; do
  await "$cluster" JobStatus $HELD
  attr "$cluster" HoldReasonCode HoldReason
done
