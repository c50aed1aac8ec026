package nova.authz

import rego.v1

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
