# What condor_suspend, condor_continue, condor_vacate_job and condor_rm -forcex say.
submit <<'END'
executable = /bin/sleep
arguments = 600
log = log
leave_in_queue = true
queue
END
await_event log 001
tells condor_continue "$ID.0"
tells condor_suspend "$ID.0"
await "$ID" JobStatus $SUSPENDED
tells condor_suspend "$ID.0"
tells condor_continue "$ID"
await "$ID" JobStatus $RUNNING
tells condor_vacate_job "$ID.0"
started_twice() { [[ $(grep -c '^001 ' log) == 2 ]]; }
poll started_twice
tells condor_vacate_job -fast "$ID"
condor_hold "$ID" >/dev/null
await "$ID" JobStatus $HELD
for command in condor_suspend condor_continue condor_vacate_job "condor_rm -forcex"; do
  tells $command "$ID.0"
  tells $command "$ID"
done
tells condor_rm "$ID.0"
tells condor_rm -forcex "$ID.0"
finish
