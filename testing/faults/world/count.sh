# The skill `count`. Its process id on each line tells the output of one run from another's.
# The file `hurry` appears when the faults are over.
read -r job lines pause
line=1
while [ "$line" -le "$lines" ]; do
    [ -e hurry ] || sleep "$pause"
    echo "$job $$ $line"
    line=$((line + 1))
done
