#!/bin/sh
# Packages a finished build. debhelper wants a folder named debian at the top of a tree, so this
# copies its own folder into an empty one, and the rules there call back to our Makefile.
set -eu

[ $# -eq 3 ] || { echo "usage: $0 BUILD OUTPUT-FOLDER VERSION" >&2; exit 2; }
export NOVA_SOURCE="$PWD" NOVA_BUILD="$1"
output=$2 version=$3
dpkg --validate-version "$version"
unset MAKEFLAGS MFLAGS MAKELEVEL
umask 022

# The last commit's time, so that one build always gives the same bytes.
: "${SOURCE_DATE_EPOCH:=$(git log -1 --format=%ct 2>/dev/null || stat -c %Y Makefile)}"
export SOURCE_DATE_EPOCH

rm -rf "$output"
mkdir -p "$output/tree"
cp -R conf/debian "$output/tree"
cd "$output/tree"
cat >debian/changelog <<END
nova-runtime ($version) bookworm; urgency=medium

  * Package version $version. The source repository has the history.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -uRd "@$SOURCE_DATE_EPOCH")
END
if ! dpkg-buildpackage --build=binary --no-sign --no-pre-clean >../build.log 2>&1; then
	tail -n 40 ../build.log >&2
	exit 1
fi
cd ..
rm -rf tree
