# With IF_NEEDED, a job on a machine that shares the file system runs in its own folder, as with NO.
echo unlisted >beside
program job.sh <<<'[[ $PWD == "$HERE" ]] && echo in place || echo in a sandbox; cat beside; echo made >made.$1'
for mode in IF_NEEDED YES; do
  submit <<EOF
executable = job.sh
arguments = $mode
should_transfer_files = $mode
output = $mode.out
queue
EOF
  finish
  show $mode.out made.$mode
done
