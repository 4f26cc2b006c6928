# The skill `count`. Its process id on each line tells the output of one run from another's.
read -r job lines pause
line=1
while [ "$line" -le "$lines" ]; do
    sleep "$pause"
    echo "$job $$ $line"
    line=$((line + 1))
done
