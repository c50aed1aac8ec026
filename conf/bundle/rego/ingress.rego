package nova.authz

import data.nova.policy
import rego.v1

# ---- Ingress

certificate_fields := {"uri", "dns", "cn", "ou"}

named_authorities := as_list(object.get(given, "external_ca", null))

# The path of a SPIFFE ID whose trust domain is the node's, or is elided.
peer_path := parts[2] if {
	named_authorities == []
	parts := captures(`(?s)^spiffe://([^/]*)(.*)$`, given.peer)
	parts[1] in {policy.trust_domain, "...", "…"}
}

peer_identity := captures(`^/t/([^/]{1,127})/w/([^/]{1,63})$`, peer_path)

peer_is_name if {
	named_authorities == []
	indexof(given.peer, ":") == -1
}

peer_is_workload if peer_identity

peer_is_workload if peer_is_name

named_peer := workload(peer_identity[1], peer_identity[2])

named_peer := resolve(given.peer, "") if peer_is_name

# The name that "novactl ca issue" gave.
issued_name := captures(`(?s)^/external/(.*)$`, peer_path)[1]

certificate_names(field) := [issued_name] if {
	field == "cn"
} else := array.slice(array.concat(listed(field), [given.peer]), 0, 32) if {
	field == "uri"
} else := listed(field)

declared_authorities := {authority.name | some authority in policy.authorities}

# Those that verify the caller's certificate. Unless the input names some, all that are declared do.
authorities := set() if {
	peer_is_workload
} else := {"node"} if {
	issued_name
} else := {name | some name in named_authorities} if {
	named_authorities != []
} else := declared_authorities if {
	some field in certificate_fields
	certificate_names(field) != []
} else := set()

caller_is_known if named_peer

caller_is_known if {
	not peer_is_workload
	unknown := authorities - declared_authorities
	unknown - {"node"} == set()
}

default likely_tenant := ""

likely_tenant := policy.workloads[named_peer].tenant

target := resolve(given.target, likely_tenant)

target_port := declared_port(target, given.port)

src_address := parse_address(given.src_ip)

# With no client certificate, a workload on another node is known by its address.
peer := named_peer if {
	named_peer
} else := owner(src_address) if {
	target_port.mode != "mtls"
}

ingress_rules contains rule if {
	some rule in held_rules(target, "ingress")
	carries(rule)
	covers(rule, target_port)
	admits(rule)
}

ingress_decision := judge(ingress_rules) if {
	path_well_formed
	is_address_or_absent("src_ip")
	caller_is_known
	target_port
	not policy.workloads[target].remote
}

admits(rule) if is_member(peer, rule.from)

admits(rule) if {
	rule.deny
	names_address(rule, rule.from, src_address)
}

admits(rule) if {
	target_port.mode != "mtls"
	names_address(rule, rule.from, src_address)
}

admits(rule) if {
	target_port.mode == "mtls"
	rule.from.external_ca in authorities
	every field in certificate_fields & object.keys(rule.from) {
		some pattern in rule.from[field]
		some name in certificate_names(field)
		name_matches(rule, field, pattern, name)
	}
}

# Tokens come with requests, so any connection may yet bring a good one.
admits(rule) if {
	target_port.mode != "mtls"
	rule.from.claims
	not rule.deny
	not input.claims
	about_connection
}

admits(rule) if {
	target_port.mode != "mtls"
	policy.key_sets[rule.from.key_set].issuer == input.claims.iss
	every wanted in rule.from.claims {
		some claim in claims
		claim.name == wanted.name
		matches_any(wanted.values, claim.value)
	}
}

name_matches(_, "dns", pattern, name) if host_matches(pattern, trim_suffix(fold(name), "."))

name_matches(rule, field, pattern, name) if {
	field != "dns"
	not climbs(rule, field, name)
	matches(pattern, name)
}

# A URI must not climb out of the prefix that admits it.
climbs(rule, "uri", name) if {
	not rule.deny
	"dots" in steps_of(name)
}

# A list gives a claim for each item, and a member of an object is named OUTER.INNER.
claims := [{"name": name, "value": value} |
	walk(input.claims, [trail, leaf])
	name := concat(".", [key | some key in trail; is_string(key)])
	some value in claim_values(name, leaf)
]

claim_values(name, leaf) := regex.find_n(`[^ ]+`, leaf, -1) if {
	is_string(leaf)
	name in {"scope", "scp"}
} else := [leaf] if {
	is_string(leaf)
} else := [json.marshal(leaf)] if {
	regex.match(`^(true|false|0|-?[1-9][0-9]*)$`, json.marshal(leaf))
} else := [sprintf("%.15g", [leaf])] if {
	is_number(leaf)
}

claims_well_formed if not "claims" in object.keys(input)

claims_well_formed if {
	is_string(input.claims.iss)
	max({count(trail) | walk(input.claims, [trail, _])}) <= 8
	count(claims) <= 4096
	sum([(size(claim.name) + size(claim.value)) | some claim in claims]) <= 131072
}
