#!/bin/sh
# Prints a Built-Using field for a guest image: the source packages of its kernel and libraries.
set -eu

guest=${1:?usage: $0 GUEST-FOLDER}

kernel=$(grep -aoE -m 1 'SMP [A-Z_ ]*Debian [0-9][^ ]*' "$guest/vmlinux" | sed 's/.* //; q')
[ -n "$kernel" ] || { echo "$0: $guest/vmlinux is not Debian's kernel" >&2; exit 1; }
printf 'linux (= %s)' "$kernel"

# nova-shim holds a part of libcrypto.a. dpkg may know a file with or without /usr before it.
files=$(cpio --quiet -t <"$guest/initrd" | sed -n 's|.*\(/[^/]*-linux-gnu/[^/]*\.so[.0-9]*\)$|*\1|p')
set -f
# shellcheck disable=SC2086 # a list of patterns
owners=$(dpkg-query -S $files)
# shellcheck disable=SC2016 # these are dpkg's variables
echo "$owners" | sed 's/: .*//' |
    xargs dpkg-query -W -f ', ${source:Package} (= ${source:Version})\n' libssl-dev |
    sort -u | tr -d '\n'
