#!/bin/sh
# Installs the Debian 12 packages that each named purpose lacks. Says nothing if none is missing.
# No service is started, and a service that arrives with these packages is left disabled.
set -eu

packages_for() {
	case $1 in
	build)
		echo gcc make libc6-dev libc-ares-dev libcap-dev libevent-dev libjansson-dev \
		    libmnl-dev libmsgpack-dev libnghttp2-dev libseccomp-dev libssl-dev libyaml-dev \
		    libcurl4-openssl-dev ca-certificates libarchive-dev libprotobuf-c-dev \
		    protobuf-c-compiler zlib1g-dev libpcre2-dev tzdata
		echo clang libbpf-dev linux-libc-dev
		echo libpq-dev libsqlite3-dev libwslay-dev libnftnl-dev
		;;
	guest) echo cpio kmod qemu-system-x86 xz-utils ;;
	demo)
		packages_for guest
		echo curl iproute2 openssl python3 python3-cryptography python3-yaml
		;;
	evidence)
		packages_for demo
		echo busybox-static ethtool openvswitch-switch
		;;
	test)
		packages_for demo
		echo check haproxy pkg-config nginx procps socat systemd python3-pytest python3-pytest-xdist \
		    python3-requests python3-websockets wget
		echo bind9-dnsutils git iputils-ping nghttp2-client nghttp2-server openssh-client \
		    openssh-server postgresql-15 python3-botocore python3-grpcio python3-h2 python3-jwt \
		    python3-pip redis-server tinyproxy-bin
		echo logrotate
		echo hey # a client written in Go, which has a resolver of its own
		echo node-graphql # the reference implementation
		echo strace # it shows what novactl doctor touches
		echo bpftool # it reads pinned maps
		echo crun # it runs exported syscall profiles
		echo skopeo umoci zstd # they make images
		echo nftables # it reads a router's rules
		echo busybox-static ethtool openvswitch-switch python3-grpc-tools python3-protobuf
		# Other builds of Node.js bring their own, and conflict with Debian's.
		command -v npm >/dev/null || echo npm
		;;
	soak)
		packages_for demo
		echo hey nghttp2-client nginx
		;;
	fuzz) echo clang libclang-rt-14-dev lld node-llhttp ;;
	deb) echo debhelper dpkg-dev lintian ;;
	deb-test) echo busybox-static e2fsprogs mmdebstrap python3-pytest ;;
	symbols) echo llvm-14 ;; # for sanitizers' reports, and coverage
	lint) echo clang-format clang-tidy cppcheck flake8 mandoc shellcheck ;;
	bench)
		packages_for demo
		echo busybox-static haproxy libnginx-mod-stream nghttp2-client nginx socat wrk
		echo ethtool openvswitch-switch postgresql-15
		;;
	*)
		echo "usage: $0 build|guest|demo|evidence|test|deb|deb-test|fuzz|symbols|lint|soak|bench ..." >&2
		exit 2
		;;
	esac
}

fail() {
	echo "$0: $*" >&2
	exit 1
}

# Each word of $1 that is not an installed package.
missing_from() {
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
	for package in $1; do
		echo "$installed" | grep -qxF "$package" || echo "$package"
	done | sort -u | xargs
}

# Also runs after an interrupted installation.
disable_new_services() {
	for service in $new_services; do
		[ -x "/etc/init.d/$service" ] || continue
		update-rc.d "$service" disable >/dev/null 2>&1 ||
		    echo "$0: cannot disable $service; it may start at the next boot" >&2
	done
	rm -rf "$scratch"
}

install_packages() {
	scratch=$(mktemp -d)
	new_services=
	for service in haproxy nginx postgresql redis-server ssh; do
		[ -e "/etc/init.d/$service" ] || new_services="$new_services $service"
	done
	trap disable_new_services EXIT
	trap 'exit 1' HUP INT TERM

	# Packages start services through these two. Shadowing them for this one run of dpkg leaves
	# the machine's own policy-rc.d alone.
	ln -s /bin/true "$scratch/invoke-rc.d"
	ln -s /bin/true "$scratch/deb-systemd-invoke"
	export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
	echo "installing: $*"
	# One unreachable source should not stop what the others can supply.
	apt-get update >"$scratch/log" 2>&1 || true
	apt-get install -y --no-install-recommends --no-remove -o DPkg::Lock::Timeout=300 \
	    -o DPkg::Path="$scratch:$PATH" "$@" >>"$scratch/log" 2>&1 </dev/null && return
	tail -n 30 "$scratch/log" >&2
	fail "apt-get could not install them"
}

PATH=/usr/sbin:/usr/bin:/sbin:/bin
wanted=
for purpose in "${@:-}"; do
	wanted="$wanted $(packages_for "$purpose")"
done
if ! command -v dpkg-query >/dev/null; then
	echo "$0: not Debian; assuming the equivalents of: $(echo "$wanted" | xargs)" >&2
	exit 0
fi
missing=$(missing_from "$wanted")
[ -n "$missing" ] || exit 0
[ "$(id -u)" -eq 0 ] || fail "packages are missing; as root, run: $0 $*"
# shellcheck disable=SC2086 # a list of words
install_packages $missing
