package nova.authz

import data.nova.policy
import rego.v1

# ---- Egress

source := resolve(given.source, "")

dest_address := parse_address(given.dest_host)

dest_name := name if {
	not dest_address
	name := trim_suffix(fold(given.dest_host), ".")
	count(name) <= 253
	regex.match(`^([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}$`, name)

	# Resolvers take "2130706433" and "0x7f.1" for addresses.
	not regex.match(`(^|\.)([0-9]+|0x[0-9a-fx]*)$`, name)
}

callee := owner(dest_address) if {
	dest_address
} else := dest_name if {
	policy.workloads[dest_name].name
} else := workload(policy.workloads[source].tenant, dest_name)

asked_port := 0 if {
	protocol == "icmp"
} else := number if {
	number := port_number(given.dest_port)
	number >= 1
	number <= 65535
} else := declared_port(callee, given.dest_port).port

# The source's rules for this destination, on any port.
dest_rules contains rule if {
	some rule in held_rules(source, "egress")
	carries(rule)
	names_dest(rule)
}

names_dest(rule) if is_member(callee, rule.to)

names_dest(rule) if {
	not callee
	host_matches(rule.to.external, dest_name)
}

names_dest(rule) if {
	not callee
	names_address(rule, rule.to, dest_address)
}

rules_at(number) := {rule |
	some rule in dest_rules
	covers(rule, declared_port(callee, number))
} if {
	callee
	protocol == "tcp"
} else := {rule |
	some rule in dest_rules
	names_port(rule, number, "")
}

# A deny for every port does not name this one, and applies at 443 as well.
http_is_named if {
	some rule in rules_at(80)
	not denies_every_port(rule)
}

denies_every_port(rule) if {
	rule.deny
	names_port(rule, 0, "")
}

https_is_meant if count(rules_at(443)) > 0

https_is_meant if {
	learning
	declared_port(callee, 443)
	not declared_port(callee, 80)
}

# Where no rule names port 80, it stands for 443.
dest_port := 443 if {
	protocol == "tcp"
	asked_port == 80
	not http_is_named
	https_is_meant
} else := asked_port

egress_rules := rules_at(dest_port)

egress_decision := result if {
	protocol in {"tcp", "udp", "icmp"}
	path_well_formed
	is_address_or_absent("dest_ip")
	source
	not policy.workloads[source].remote
	result := settle(judge(egress_rules))
}

settle(judged) := judged if {
	protocol == "tcp"
	declared_port(callee, dest_port)
}

# No ingress check awaits an echo request, so the callee's tenant has its say here.
settle(judged) := judged if {
	protocol == "icmp"
	callee
	judged.verdict == "deny"
}

settle(judged) := judged if {
	protocol == "icmp"
	judge(consent_rules).verdict != "deny"
}

settle(judged) := guard_resolved(judged) if {
	not callee
	dest_name
	not endswith(dest_name, ".nova")
}

settle(judged) := guard_resolved(guard_literal(judged)) if {
	not callee
	dest_address
}

consent_rules := {rule |
	some rule in held_rules(host, "ingress")
	carries(rule)
	names_port(rule, 0, "")
	is_member(source, rule.from)
} if {
	host := callee
}

# ---- The address guard

guard_literal(judged) := refusal if {
	address_kind(dest_address) == "forbidden"
} else := judged if {
	judged.verdict == "deny"
} else := guard(judged, dest_address, egress_rules)

guard_resolved(judged) := judged if {
	judged.verdict == "deny"
} else := judged if {
	not given.dest_ip
} else := guard(judged, resolved_address, resolved_rules)

resolved_address := parse_address(given.dest_ip)

resolved_rules contains rule if {
	dest_name
	some rule in egress_rules
}

resolved_rules contains rule if {
	some rule in held_rules(source, "egress")
	carries(rule)
	names_port(rule, dest_port, "")
	names_address(rule, rule.to, resolved_address)
}

guard(judged, address, rules) := refusal if {
	address_kind(address) == "forbidden"
} else := refusal if {
	owner(address)
} else := {"verdict": "deny", "rule": id} if {
	id := preferred({rule | some rule in rules; bars_address(rule)})
} else := judged if {
	address_kind(address) == "public"
} else := judged if {
	some rule in rules
	not rule.deny
	lifts_guard(rule, address)
} else := refusal

# Requests to a name never meet a cidr rule, so its "http" cannot narrow it.
bars_address(rule) if {
	rule.deny
	not rule.audit
	party_prefix(rule.to)
	not narrowed(rule)
}

narrowed(rule) if {
	rule.http
	dest_address
}

lifts_guard(rule, _) if rule.to.cidr

lifts_guard(rule, address) if within(rule.allow_ips, judged_address(address))
