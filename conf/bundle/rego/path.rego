package nova.authz

import rego.v1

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
