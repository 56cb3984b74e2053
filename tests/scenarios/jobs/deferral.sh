# A job starts no sooner than its deferral_time, and still starts if it is late within its window.
program job.sh <<<'date +%s'
when=$(($(date +%s) + 5))
submit <<EOF
executable = job.sh
deferral_time = $when
deferral_window = 60
output = on-time
queue
EOF
first=$ID
submit <<EOF
executable = job.sh
deferral_time = $((when - 100))
deferral_window = 600
output = late
queue
EOF
finish
finish "$first"
attr "$first" JobStatus ExitCode DeferralWindow
attr "$ID" JobStatus ExitCode DeferralWindow
(($(<on-time) >= when)) && echo 'it waited'
