#!/bin/sh
# Runs every unit test program and scenario of a build, and ends with one line of totals.
# Where CI is set, a skipped scenario counts as a failure.
set -u

build=${1:?usage: $0 BUILD [PYTEST-ARGUMENT...]}
shift
passed=0 failed=0 skipped=0
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM

# Takes a runner's exit status, passes and failures. A runner that crashed or found no test fails.
tally() {
	passed=$((passed + $2)) failed=$((failed + $3))
	if [ "$3" -eq 0 ] && { [ "$1" -ne 0 ] || [ "$2" -eq 0 ]; }; then
		failed=$((failed + 1))
	fi
}

run_unit() {
	: >"$scratch/tap"
	CK_TAP_LOG_FILE_NAME=$scratch/tap "$1" >"$scratch/output" 2>&1
	status=$?
	good=$(grep -c '^ok ' "$scratch/tap")
	tally "$status" "$good" "$(grep -c '^not ok ' "$scratch/tap")"
	if [ "$status" -eq 0 ]; then
		printf '%-28s %4d ok\n' "${1##*/}" "$good"
	else
		cat "$scratch/output"
		printf '%-28s FAILED\n' "${1##*/}"
	fi
}

junit_count() {
	count=$(sed -n "s/.*<testsuite [^>]*\\b$1=\"\\([0-9]*\\)\".*/\\1/p" "$scratch/junit.xml")
	echo "${count:-0}"
}

run_scenarios() {
	: >"$scratch/junit.xml"
	# Scenarios send signals that nohup, or a shell's "&", would leave ignored in every child.
	# They often wait, so three workers are needed to fill two cores.
	NOVA_BUILD=$build env --default-signal=HUP,INT,QUIT \
	    /usr/bin/python3 -B -m pytest -q -rfEs -n 3 -p no:cacheprovider \
	    --junitxml="$scratch/junit.xml" "$@" regress/scenarios
	status=$?
	bad=$(($(junit_count failures) + $(junit_count errors)))
	skipped=$(junit_count skipped)
	tally "$status" $(($(junit_count tests) - bad - skipped)) "$bad"
}

for program in "$build"/unit/*; do
	run_unit "$program"
done
run_scenarios "$@"

if [ -n "${CI:-}" ]; then
	failed=$((failed + skipped)) skipped=0
fi
totals="$passed passed, $failed failed"
[ "$skipped" -eq 0 ] || totals="$totals, $skipped skipped"
echo "$totals"
[ "$failed" -eq 0 ]
