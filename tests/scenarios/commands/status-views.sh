# condor_status's tables have these headings, and a partitionable slot lists its dynamic ones.
submit <<'EOF'
executable = /bin/sleep
arguments = 80
queue
EOF
slot() { condor_status -constraint "JobId == \"$ID.0\" && Activity == \"Busy\"" "$@"; }
listed() { [[ -n $(slot -af Name) ]]; }
poll listed
name=$(slot -af Name)
words() { awk 'NF && !/Omitted/ { $1 = $1; print }'; }
slot | words | awk 'NR == 2 { print NF, $4, $5 } NR == 1 || NR == 3 || NR == 5'
slot -claimed | words | head -1
condor_status -compact | words | head -1
condor_status -schedd | words | head -1
condor_status "$name" -af PartitionableSlot DynamicSlot ParentSlotId JobId | mask
parent() { [[ $(condor_status -constraint "member(\"$name\", ChildName)" -af SlotType) ]]; }
poll parent
says condor_status -constraint false
