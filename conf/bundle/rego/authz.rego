# Decides a call from data.nova.policy, as novad does. nova-bundle(7) describes the data and the
# input, and nova-policy(5) what the rules mean. Whatever is left undefined ends as a denial.
package nova.authz

import data.nova.policy
import rego.v1

default allow := false

allow if decision.verdict != "deny"

# The verdict is allow, deny or would_deny. The rule is the id of the one that decided, or "".
default decision := {"verdict": "deny", "rule": ""}

decision := egress_decision if {
	well_formed
	direction == "egress"
	not crosses_networks
}

decision := ingress_decision if {
	well_formed
	direction == "ingress"
	not crosses_networks
}

refusal := {"verdict": "deny", "rule": ""}

# ---- The input

given[key] := value if {
	some key, value in input
	not value in {null, ""}
}

direction := given.direction if {
	"direction" in object.keys(given)
} else := "ingress" if {
	given.target
} else := "egress"

text_keys := {
	"direction", "tenant", "method", "path", "protocol",
	"source", "dest_host", "dest_ip", "target", "peer", "src_ip",
}

well_formed if {
	policy.version == 1
	is_object(input)
	every value in object.filter(given, text_keys) {
		is_string(value)
	}
	every field in certificate_fields {
		is_list_of_text(listed(field), 32)
	}
	is_list_of_text(named_authorities, 65)
	object.get(given, "external_ca", "") != []
	claims_well_formed
	not holds_nul
}

holds_nul if regex.match(`(^|[^\\])(\\\\)*\\u0000`, json.marshal(input))

is_list_of_text(list, most) if {
	count(list) <= most
	every item in list {
		is_string(item)
	}
}

as_list(value) := value if {
	is_array(value)
} else := [] if {
	value == null
} else := [value]

listed(key) := as_list(object.get(input, key, null))

method := object.get(given, "method", "")

sent_path := object.get(given, "path", "")

path := regex.replace(sent_path, `(?s)[?#].*`, "")

protocol := "tcp" if {
	direction == "ingress"
} else := fold(object.get(given, "protocol", "tcp"))

path_well_formed if protocol != "tcp"

path_well_formed if regex.match(`^(/|\*?$)`, sent_path)

# The question is whether some request could pass.
about_connection if protocol != "tcp"

about_connection if {
	sent_path == ""
	method in {"", "CONNECT"}
}

# ---- Workloads and their ports

workload(tenant, name) := host if {
	not contains(name, ".")
	host := concat(".", [name, tenant, "nova"])
	policy.workloads[host].name
}

# NAME, NAME.TENANT, NAME.TENANT.nova or TENANT/NAME, as [tenant, name].
name_parts(text) := [parts[1], parts[2]] if {
	parts := captures(`(?s)^([^/]*)/(.*)$`, text)
} else := [parts[2], parts[1]] if {
	parts := captures(`(?s)^([^.]*)\.(.+)\.nova$`, text)
} else := [parts[2], parts[1]] if {
	parts := captures(`(?s)^([^.]*)\.?(.*)$`, text)
}

sole_workload(tenant, name) := workload(tenant, name) if tenant != ""

sole_workload("", name) := hosts[0] if {
	hosts := [host | some host; policy.workloads[host].name == name]
	count(hosts) == 1
}

in_given_tenant(text) if {
	given.tenant
	not regex.match(`[./]`, text)
}

# A bare name is looked for in the input's tenant; with none, first in the likely one.
resolve(text, _) := workload(given.tenant, text) if in_given_tenant(text)

resolve(text, likely) := resolve_anywhere(text, likely) if not in_given_tenant(text)

resolve_anywhere(text, likely) := host if {
	host := workload(likely, text)
} else := host if {
	[tenant, name] := name_parts(text)
	host := sole_workload(tenant, name)
}

port_number(value) := round(value) if {
	is_number(value)
	value == round(value)
}

port_number(value) := to_number(value) if {
	is_string(value)
	regex.match(`^[1-9][0-9]{0,4}$`, value)
}

declared_port(host, value) := port if {
	number := port_number(value)
	some port in policy.workloads[host].ports
	port.port == number
} else := port if {
	some port in policy.workloads[host].ports
	port.name == value
}

# A VPC's VNI, or 0 for the nodes' own network.
network(host) := object.get(policy.workloads[host], "network", 0)

# Addresses are those of the network in which the call is decided.
own_network := network(source) if direction == "egress"

own_network := network(target) if direction == "ingress"

# No rule joins two networks.
crosses_networks if {
	direction == "egress"
	network(callee) != own_network
}

crosses_networks if {
	direction == "ingress"
	network(peer) != own_network
}

# A workload holds the rules that name it alone, and its groups hold those that it shares.
held_rules(host, side) := {rule | some rule in policy.workloads[host][side]} | {rule |
	some group in policy.workloads[host].groups
	some rule in policy.groups[group][side]
}

is_member(host, party) if party.workload == host

is_member(host, party) if party.group in policy.workloads[host].groups

carries(rule) if rule.protocol in {protocol, "any"}

names_port(rule, number, name) if {
	object.get(rule, "port", number) == number
	object.get(rule, "port_name", name) == name
}

reads_requests(rule) if rule.http

reads_requests(rule) if rule.credential

reads_requests(rule) if rule.from.claims

# A rule on requests says nothing of a port that carries none.
covers(rule, port) if {
	names_port(rule, port.port, port.name)
	port.protocol != "tcp"
}

covers(rule, port) if {
	names_port(rule, port.port, port.name)
	not reads_requests(rule)
}

# A workload that learns is let through, but not to another tenant's workloads.
learning if {
	direction == "egress"
	policy.workloads[source].learn
	not callee
}

learning if {
	direction == "egress"
	learns(source, callee)
}

learning if {
	direction == "ingress"
	learns(peer, target)
}

learns(from, to) if {
	policy.workloads[from].learn
	policy.workloads[from].tenant == policy.workloads[to].tenant
}

# ---- Text

captures(pattern, text) := regex.find_all_string_submatch_n(pattern, text, 1)[0]

size(text) := count(hex.encode(text)) / 2

# Only ASCII has case.
fold(text) := lower(text) if {
	regex.match(`^[\x00-\x7f]*$`, text)
} else := strings.replace_n({letter: lower(letter) | some letter in regex.find_n(`[A-Z]`, text, -1)}, text)

hex_number(digits) := sum([bits.lsh(indexof("0123456789abcdef", digit), 4 * place) |
	some place, digit in array.reverse(split(lower(digits), ""))
])
