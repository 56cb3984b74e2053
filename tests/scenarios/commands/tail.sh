# condor_tail shows the end of a running job's stdout or stderr, and refuses other jobs.
program talk.sh <<'END'
seq 1 1000
echo trouble >&2
echo halfway >progress
echo secret >other
touch "$HERE/spoke"
poll test -e "$HERE/go"
END
submit <<'END'
executable = talk.sh
output = out
error = err
should_transfer_files = YES
transfer_output_files = progress
queue
END
poll test -e spoke
await "$ID" JobStatus $RUNNING
condor_tail "$ID.0" | wc -c
says condor_tail -maxbytes 20 "$ID"
says condor_tail -maxbytes 11 "$ID"
says condor_tail -maxbytes 3 "$ID"
condor_tail -maxbytes 100000 "$ID" | wc -l
says condor_tail -no-stdout -stderr "$ID.0"
says condor_tail -maxbytes 20 -stderr "$ID.0"
status "nothing to show" condor_tail -no-stdout "$ID.0"
tells condor_tail "$ID.7" | sed -n '1p;$p'
says condor_tail -no-stdout "$ID" progress
says condor_tail -no-stdout "$ID" other
