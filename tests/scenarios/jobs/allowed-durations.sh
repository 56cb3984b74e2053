# A job that passes allowed_job_duration or allowed_execute_duration is held, each with its code.
clusters=()
for limit in allowed_job_duration allowed_execute_duration; do
  submit <<EOF
executable = /bin/sleep
arguments = 80
$limit = 2
queue
EOF
  clusters+=("$ID")
done
for cluster in "${clusters[@]}"; do
  await "$cluster" JobStatus $HELD
  attr "$cluster" HoldReasonCode HoldReason
done
