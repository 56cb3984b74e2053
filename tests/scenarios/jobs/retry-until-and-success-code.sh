# Retries stop at success_exit_code, at retry_until (a code or an expression) or at max_retries.
program job.sh <<<'echo run >>"$HERE/runs.$1"; exit $(wc -l <"$HERE/runs.$1")'
clusters=()
for policy in 'success_exit_code = 2' 'retry_until = 3' 'retry_until = ExitCode > 1' 'success_exit_code = 9'; do
  submit <<EOF
executable = job.sh
arguments = \$(Cluster)
max_retries = 3
$policy
queue
EOF
  clusters+=("$ID")
done
for cluster in "${clusters[@]}"; do
  finish "$cluster"
  attr "$cluster" JobStatus ExitCode NumJobCompletions
done
