#!/bin/sh
# Runs targets that count lines on their corpora, and on what a campaign has added to those.
# Prints the share of each source file's lines that ran, and leaves each line's count in lines.txt.
set -eu

programs=${1:?usage: $0 PROGRAMS CAMPAIGN NAME...} found=$2/corpus
shift 2
rm -f "$programs"/*.profraw
objects=
for name; do
	mkdir -p "$found/$name"
	LLVM_PROFILE_FILE=$programs/$name.profraw "$programs/fuzz_$name" -runs=0 -verbosity=0 \
	    -artifact_prefix="$programs/" "$found/$name" "regress/fuzz/corpus/$name" \
	    2>"$programs/log" || { cat "$programs/log" >&2; exit 1; }
	objects="$objects${objects:+ -object} $programs/fuzz_$name"
done
llvm-profdata-14 merge -o "$programs/profile" "$programs"/*.profraw

cover() {
	# shellcheck disable=SC2086 # a list of words
	llvm-cov-14 "$1" -instr-profile="$programs/profile" \
	    -ignore-filename-regex='regress/|generated/|^/usr/|\.h$' $objects
}

cover show >"$programs/lines.txt"
# A file that no target enters is only linked.
cover report | awk '$8 > $9 && $1 ~ /\.c$/ { printf "%3d%% of %4d  %s\n", $10, $8, $1 }'
echo "each line's count is in $programs/lines.txt"
