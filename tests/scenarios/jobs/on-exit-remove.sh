# While on_exit_remove is false the job runs again; only the last run has a terminated event.
program job.sh <<<'echo run >>"$HERE/runs"; exit $(wc -l <"$HERE/runs")'
submit <<'EOF'
executable = job.sh
on_exit_remove = ExitCode == 3
log = log
queue
EOF
finish
attr "$ID" JobStatus ExitCode NumJobStarts NumJobCompletions
events log
