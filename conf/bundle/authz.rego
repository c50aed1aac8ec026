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
}

decision := ingress_decision if {
	well_formed
	direction == "ingress"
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

# ---- From the rules that speak of a call to a verdict

judge(rules) := conclude(rules, weigh(rules))

conclude(rules, weighed) := {"verdict": "deny", "rule": id} if {
	id := preferred({rule | some rule in weighed.denials; not rule.audit})
} else := refusal if {
	count(weighed.allowances) == 0
	not lifted(rules, weighed)
} else := {"verdict": "would_deny", "rule": id} if {
	id := preferred(weighed.denials)
} else := {"verdict": "allow", "rule": id} if {
	id := preferred(weighed.allowances)
} else := {"verdict": "would_deny", "rule": id} if {
	id := preferred(auditors(rules))
} else := {"verdict": "would_deny", "rule": ""}

auditors(rules) := {rule | some rule in rules; rule.audit; not rule.deny}

# Audit and learning lift only the default deny, and only once the deny rules have been tried.
lifted(rules, weighed) if {
	weighed.tried
	count(auditors(rules)) > 0
}

lifted(_, weighed) if {
	weighed.tried
	learning
}

# Of rules that all apply, the id to name. Undefined if there are none.
preferred(rules) := id if {
	id := min({rule.id | some rule in rules; rule.credential})
} else := min({rule.id | some rule in rules})

# The deny rules that match, and the allow rules that let the call pass.
weigh(rules) := {
	"denials": {rule | some rule in rules; rule.deny; not rule.http},
	"allowances": {rule | some rule in rules; not rule.deny},
	"tried": true,
} if {
	about_connection
}

weigh(rules) := weigh_request({rule | some rule in rules; method_matches(rule)}) if not about_connection

weigh_request(rules) := {
	"denials": {rule | some rule in rules; rule.deny; any_path(rule)},
	"allowances": {rule | some rule in rules; not rule.deny; any_path(rule)},
	"tried": true,
} if {
	not needs_path(rules)
} else := {
	"denials": {rule | some rule in rules; rule.deny; any_path(rule)},
	"allowances": set(),
	"tried": false,
} if {
	too_intricate
} else := {
	"denials": {rule | some rule in rules; rule.deny; denies_path(rule)},
	"allowances": allowances({rule | some rule in rules; not rule.deny}),
	"tried": true,
} if {
	count(read_paths) == count(readings)
}

# Any other target, such as "*", matches only the rules for every path.
needs_path(rules) if {
	startswith(path, "/")
	some rule in rules
	not any_path(rule)
}

any_path(rule) if not rule.paths

any_path(rule) if "/**" in rule.paths

method_matches(rule) if not rule.methods

method_matches(rule) if method in rule.methods

method_matches(rule) if {
	rule.deny
	some name in rule.methods
	fold(name) == fold(method)
}

method_matches(rule) if {
	rule.deny
	"GET" in rule.methods
	fold(method) == "head"
}

# Each reading needs some rule. Those that allow them all are named first.
allowances(rules) := best_allowances(by_reading) if {
	shifting := {rule | some rule in rules; has_readings(rule)}
	steady := rules - shifting
	by_path := {text: {rule | some rule in steady; allows_path(rule, text)} | some text in distinct_paths}
	by_reading := {reading: allowing |
		some reading, text in read_paths
		allowing := by_path[text] | {rule | some rule in shifting; allows_reading(rule, reading, text)}
	}
}

best_allowances(by_reading) := set() if {
	set() in by_reading
} else := common if {
	common := intersection({rules | some rules in by_reading})
	count(common) > 0
} else := by_reading[set()]

allows_path(rule, _) if not rule.paths

allows_path(rule, text) if matches_any(rule.paths, text)

has_readings(rule) if {
	some pattern in rule.paths
	count(steps_of(pattern)) > 0
}

# A server that reads the path in some way reads the operator's pattern in that way too.
allows_reading(rule, reading, text) if {
	some pattern in rule.paths
	matches(read(pattern, reading), text)
}

denies_path(rule) if {
	any_path(rule)
} else if {
	some text in distinct_paths
	matches_any(rule.paths, text)
} else if {
	some pattern in rule.paths
	plain := drop_final_slash(merge_slashes(decode(read(pattern, {"escaped slash"}))))
	some text in plain_paths
	matches(plain, text)
}

# ---- The ways in which servers read a path

# "*" is any text within a segment; a segment of "**" is any number of segments, or none.
matches(pattern, text) if regex.match(pattern_regex(pattern), concat("", ["/", text]))

pattern_regex(pattern) := sprintf("^%s$", [concat("", [segment_regex(part) | some part in split(pattern, "/")])])

segment_regex(segment) := `(?:/[^/]*)*` if {
	segment == "**"
} else := concat("", ["/", replace(regex.replace(segment, `[\\.+?()|\[\]{}^$]`, `\$0`), "*", `[^/]*`)])

matches_any(patterns, text) if {
	some pattern in patterns
	matches(pattern, text)
}

host_matches(pattern, host) if pattern == host

host_matches(pattern, host) if {
	startswith(pattern, "*")
	suffix := trim_prefix(pattern, "*")
	endswith(host, suffix)
	host != suffix
}

# What in a path calls for each step. A reading is a set of steps.
step_signs := {
	"parameters first": `;`,
	"escaped slash": `%2[fF]`,
	"backslash": `\\`,
	"escaped backslash": `%5[cC]`,
	"parameters": `;|%3[bB]`,
	"dots": `(?i)(/|\\|%2f|%5c)(\.|%2e){1,2}($|[/\\;]|%($|[^2]|2$|2[^e]))`,
	"escaped dots": `(?i)(/|\\|%2f|%5c)(%2e(\.|%2e)?|\.%2e)($|[/\\;]|%($|[^2]|2$|2[^e]))`,
}

steps_of(text) := {step | some step, sign in step_signs; regex.match(sign, text)} if {
	regex.match(`[;%\\]|/\.`, text)
} else := set()

path_steps := steps_of(path)

readings contains union({first, slash, back, escaped_back, parameters, dots}) if {
	some first in with_and_without("parameters first")
	some slash in with_and_without("escaped slash")
	some back in with_and_without("backslash")
	some escaped_back in with_and_without("escaped backslash")
	some parameters in with_and_without("parameters")
	some dots in dot_readings
}

with_and_without(step) := {set(), {step} & path_steps}

dot_readings contains set()

dot_readings contains union({{"dots"}, escaped, merged}) if {
	"dots" in path_steps
	some escaped in with_and_without("escaped dots")
	some merged in {set(), {"merged slashes"}}
}

too_intricate if size(path) > 65536

too_intricate if size(path) * count(readings) > 1048576

read_paths[reading] := read(path, reading) if some reading in readings

distinct_paths contains text if some text in read_paths

# What a deny rule sees as well.
plain_paths contains text if {
	some reading in distinct_paths
	decoded := decode(reading)
	merged := merge_slashes(decoded)
	some text in [decoded, merged, drop_final_slash(merged)]
}

read(text, reading) := text if {
	count(reading) == 0
} else := resolve_dots(merged, "escaped dots" in reading) if {
	"dots" in reading
	merged := rewrite(divide(text, reading & dividing_steps), "merged slashes" in reading, `//+`, "/")
} else := divide(text, reading)

dividing_steps := object.keys(step_signs) - {"dots", "escaped dots"}

divide(text, steps) := trimmed if {
	bare := rewrite(text, "parameters first" in steps, `;[^/]*`, "")
	slashed := rewrite(bare, "escaped slash" in steps, `%2[fF]`, "/")
	turned := rewrite(slashed, "backslash" in steps, `\\`, "/")
	divided := rewrite(turned, "escaped backslash" in steps, `%5[cC]`, "/")
	trimmed := rewrite(divided, "parameters" in steps, `(;|%3[bB])[^/]*`, "")
}

rewrite(text, wanted, old, new) := regex.replace(text, old, new) if {
	wanted
} else := text

# RFC 3986, section 5.2.4, with no stack, which Rego lacks. A name enters a depth and ".." leaves
# one, so a name stays if it is the last event at its depth.
resolve_dots(text, escaped) := concat("/", array.concat([""], array.concat(kept, ending))) if {
	plain := split(substring(plain_dots(text, escaped), 1, -1), "/")
	moves := [segment | some segment in plain; segment != "."]
	downs := [at | some at, segment in moves; segment != ".."]
	ups := [at | some at, ".." in moves]
	events := sort(array.concat(
		[[((2 * earlier) + 1) - at, at] | some earlier, at in downs],
		[[at - (2 * earlier), at] | some earlier, at in ups],
	))
	kept := [moves[at] |
		some i, [depth, at] in events
		moves[at] != ".."
		next := i + 1
		not events[next][0] == depth
	]
	ending := ["" | plain[count(plain) - 1] in {".", ".."}]
}

# A match takes the slash that the next would start with, so it takes two passes.
plain_dots(text, escaped) := unescape_dots(unescape_dots(text)) if {
	escaped
} else := text

unescape_dots(text) := regex.replace(single, `(?i)/(%2e%2e|%2e\.|\.%2e)(/|$)`, "/..$2") if {
	single := regex.replace(text, `(?i)/%2e(/|$)`, "/.$1")
}

merge_slashes(text) := regex.replace(text, `//+`, "/")

drop_final_slash(text) := text if {
	text == "/"
} else := trim_suffix(text, "/")

# Folds case and decodes every escape but "%2f". The result stands for bytes, which need not be
# UTF-8: each beyond ASCII becomes a character of its own, from a block that has no case.
decode(text) := strings.replace_n({code: unescape(code) | some code in codes}, folded) if {
	folded := fold(text)
	codes := {code | some code in regex.find_n(`%[0-9a-f]{2}|[^\x00-\x7f]`, folded, -1)} - {"%2f"}
}

unescape(code) := lower(byte_character(hex_number(substring(code, 1, 2)))) if {
	startswith(code, "%")
} else := concat("", [byte_character(hex_number(pair)) | some pair in regex.find_n(`..`, hex.encode(code), -1)])

byte_character(byte) := sprintf("%c", [byte]) if {
	byte < 128
} else := sprintf("%c", [10240 + byte])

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
	text := address_text(judged_address(address))
	some host
	policy.workloads[host].ip == text
} else := host if {
	text := address_text(judged_address(address))
	host := min({host |
		some host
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
