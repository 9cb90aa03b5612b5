#!/bin/sh
# Usage: tether.sh SIGNAL PROGRAM [ARGUMENT...]
#
# Runs the program until standard input names a signal for it, or ends, which means SIGNAL.
# Standard output is only held open, to say that the program's folder is still in use.
usual=$1
shift
exec 3<&0
"$@" >&2 3<&- &
program=$!
(
    read -r signal <&3
    # Repeated, since a program that is still starting may miss it.
    while kill -s "${signal:-$usual}" "$program"; do sleep 1; done
) >/dev/null 2>&1 &
watcher=$!
wait "$program"
status=$?
kill -s KILL "$watcher" 2>/dev/null
wait "$watcher" 2>/dev/null
exit "$status"
