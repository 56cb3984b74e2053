# The reasons that holds, releases and removals record, by default and with -reason and -subcode.
submit <<'EOF'
executable = /bin/true
requirements = false
log = log
queue 2
EOF
{
  condor_hold "$ID.0"
  condor_hold "$ID.1" -reason 'bad input' -subcode 7
} >&2
attr "$ID" HoldReasonCode HoldReason | anonymous
attr "$ID.1" HoldReasonSubCode
{
  condor_release "$ID.0"
  condor_release "$ID.1" -reason mended
} >&2
attr "$ID" ReleaseReason | anonymous
{
  condor_rm "$ID.0"
  condor_rm "$ID.1" -reason 'not needed'
} >&2
finish
attr "$ID" RemoveReason | anonymous
grep 'by user' log | anonymous
