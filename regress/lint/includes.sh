#!/bin/sh
# Includes point one way, from less trusted code to more. Ours are quoted, and given from the top.
# Run it at the top of the tree.
set -u

status=0

# Takes a folder, then the other folders that it may include.
allow() {
	[ -d "$1" ] || { echo "$1/ is missing: run this at the top of the tree"; exit 2; }
	find "$1" -name '*.[ch]' -exec awk -v allowed="$*" '
	function refuse(why) {
		print FILENAME ":" FNR ": " why ": " $0
		failed = 1
	}
	function judge(folder) {
		if (index(" " allowed " ", " " folder " ") == 0)
			refuse("may include only from " allowed)
	}
	sub(/^[ \t]*#[ \t]*(include|import)[a-z_]*[ \t]*/, "") {
		if (/^"[a-z]+(\/[A-Za-z0-9_]+)+\.h"/)
			judge(substr($0, 2, index($0, "/") - 2))
		else if (/^<[a-z_]+\.pb-c\.h>/) # made from proxy/rpc
			judge("proxy")
		else if (/^<(privsep|bpfprog|monitor|conf|proxy|relay|regress)\// ||
		    !/^<[A-Za-z0-9_-]+(\/[A-Za-z0-9_-]+)*\.h>/)
			refuse("write \"folder/name.h\", or <name.h> for a library")
	}
	END { exit failed }' {} + || status=1
}

allow bpfprog
allow privsep bpfprog
allow monitor privsep bpfprog
allow relay privsep bpfprog
allow conf privsep bpfprog
allow proxy conf privsep bpfprog
exit "$status"
