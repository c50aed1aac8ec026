package nova.authz

import data.nova.policy
import rego.v1

# ---- Addresses, as arrays of 16 bytes. IPv4 is held in its mapped form.

ipv4_start := [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255]

is_ipv4(address) if array.slice(address, 0, 12) == ipv4_start

is_address_or_absent(key) if not given[key]

is_address_or_absent(key) if parse_address(given[key])

parse_address(text) := address if {
	bare := regex.replace(text, `^\[(.+)\]$`, "$1")
	address := parse_bare_address(bare)
}

parse_bare_address(text) := array.concat(ipv4_start, ipv4_bytes(text))

parse_bare_address(text) := address if {
	not contains(text, "::")
	address := ipv6_bytes(text)
	count(address) == 16
}

parse_bare_address(text) := array.concat(head, array.concat(gap, tail)) if {
	[before, after] := split(text, "::")
	not contains(before, ".")
	head := ipv6_bytes(before)
	tail := ipv6_bytes(after)
	count(head) + count(tail) < 16
	gap := [0 | some _ in numbers.range(count(head) + count(tail), 15)]
}

ipv4_bytes(text) := bytes if {
	regex.match(`^((0|[1-9][0-9]{0,2})\.){3}(0|[1-9][0-9]{0,2})$`, text)
	bytes := [to_number(part) | some part in split(text, ".")]
	max(bytes) <= 255
}

# Groups between single colons, of which the last may be an IPv4 address.
ipv6_bytes(text) := [] if {
	text == ""
} else := group_bytes(text) if {
	regex.match(`^[0-9a-fA-F]{1,4}(:[0-9a-fA-F]{1,4})*$`, text)
} else := array.concat(group_bytes(parts[1]), ipv4_bytes(parts[2])) if {
	parts := captures(`^((?:[0-9a-fA-F]{1,4}:)*)([0-9.]+)$`, text)
}

group_bytes(text) := [byte |
	some group in regex.find_n(`[^:]+`, text, -1)
	number := hex_number(group)
	some byte in [bits.rsh(number, 8), bits.and(number, 255)]
]

address_text(address) := sprintf("%d.%d.%d.%d", array.slice(address, 12, 16)) if {
	is_ipv4(address)
} else := sprintf("%02x%02x:%02x%02x:%02x%02x:%02x%02x:%02x%02x:%02x%02x:%02x%02x:%02x%02x", address)

within(prefixes, address) if {
	text := address_text(address)
	some prefix in prefixes
	net.cidr_contains(prefix, text)
}

# A local NAT64 prefix may have any of several lengths, and so carry IPv4 in several places.
is_short_nat64(address) if {
	within(["64:ff9b:1::/48"], address)
	array.slice(address, 11, 16) == [0, 0, 0, 0, 0]
}

# The IPv4 address that a NAT64, 6to4, Teredo or IPv4-compatible one carries; else the same.
judged_address(address) := address if {
	within(["0.0.0.0/0", "::/127"], address)
} else := array.concat(ipv4_start, [address[6], address[7], address[9], address[10]]) if {
	is_short_nat64(address)
} else := array.concat(ipv4_start, array.slice(address, 12, 16)) if {
	within(["::/96", "::ffff:0:0:0/96", "64:ff9b::/96", "64:ff9b:1::/48"], address)
} else := array.concat(ipv4_start, array.slice(address, 2, 6)) if {
	within(["2002::/16"], address)
} else := array.concat(ipv4_start, [(255 - byte) | some byte in array.slice(address, 12, 16)]) if {
	within(["2001::/32"], address)
} else := address

forbidden_ranges := [
	"0.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255/32",
	"::/128", "fe80::/10", "ff00::/8",
]

private_ranges := [
	"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24",
	"192.88.99.0/24", "192.168.0.0/16", "198.18.0.0/15", "240.0.0.0/4", "2001:2::/48",
]

address_kind(address) := "forbidden" if {
	within(forbidden_ranges, judged_address(address))
} else := "private" if {
	within(private_ranges, judged_address(address))
} else := "private" if {
	# With bits in two of those places, the translator may read another address than we did.
	within(["64:ff9b:1::/48"], address)
	not within(["64:ff9b:1::/96"], address)
	not is_short_nat64(address)
} else := "public" if {
	within(["0.0.0.0/0", "2000::/3"], judged_address(address))
} else := "private"

# Where several workloads list an address, it goes to its "ip", or else to the first by name.
owner(address) := host if {
	own_network == 0
	text := address_text(judged_address(address))
	some host
	policy.workloads[host].ip == text
} else := host if {
	text := address_text(judged_address(address))
	host := min({host |
		some host
		network(host) == own_network
		some other in policy.workloads[host].addresses
		judged_text(other) == text
	})
}

judged_text(text) := text if {
	not contains(text, ":")
} else := address_text(judged_address(parse_address(text)))

party_prefix(party) := party.cidr

party_prefix(party) := party.address

names_address(_, party, address) if within([party_prefix(party)], judged_address(address))

# The IPv6 address around an IPv4 one can be denied as well, but not allowed.
names_address(rule, party, address) if {
	rule.deny
	within([party_prefix(party)], address)
}
