# periodic_release frees a job that its policy held, and the ad keeps count of the holds.
program job.sh <<<'echo run >>"$HERE/runs"; (($(wc -l <"$HERE/runs") == 3))'
submit <<'EOF'
executable = job.sh
on_exit_hold = ExitCode != 0
on_exit_hold_reason = strcat("try ", NumJobCompletions, " failed")
on_exit_hold_subcode = 5
periodic_release = HoldReasonCode == 3
log = log
queue
EOF
finish
attr "$ID" JobStatus ExitCode NumJobStarts NumHolds NumHoldsByReason.JobPolicy
attr "$ID" LastHoldReasonCode LastHoldReasonSubCode LastHoldReason
attr "$ID" HoldReason ReleaseReason
events log
