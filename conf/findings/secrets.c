#include "conf/findings/secrets.h"
#include "privsep/slice.h"

#define LABEL_MAX 128 /* of a name that may announce a secret */
#define PLACEHOLDER_TOKEN_LENGTH 32
#define TOKEN_PART_LEAST 16
#define TRIES_MAX 8
#define BUNDLE_MAX 6 /* of short options with one dash, as in "curl -fsSu" */

struct scan {
	struct slice text;
	bool *hidden;
	bool is_path;
	const char *letters; /* the short options that take a secret, in the last program named */
};

/* The tokens of well-known services: how one starts, and the least that follows. */
static const struct shape {
	const char *start;
	size_t rest;
} shapes[] = { { "age-secret-key-", 20 }, { "aiza", 30 }, { "akia", 16 }, { "asia", 16 },
	{ "dckr_pat_", 16 }, { "eyj", 16 }, { "gho_", 16 }, { "ghp_", 16 }, { "ghr_", 16 },
	{ "ghs_", 16 }, { "ghu_", 16 }, { "github_pat_", 16 }, { "glpat-", 16 }, { "hf_", 30 },
	{ "hvb.", 20 }, { "hvs.", 20 }, { "npm_", 30 }, { "pypi-", 40 }, { "rk_live_", 8 },
	{ "rk_test_", 8 }, { "sg.", 40 }, { "sk-", 20 }, { "sk_live_", 8 }, { "sk_test_", 8 },
	{ "whsec_", 16 }, { "xapp-", 10 }, { "xoxa-", 10 }, { "xoxb-", 10 }, { "xoxp-", 10 },
	{ "xoxr-", 10 }, { "xoxs-", 10 }, { "ya29.", 20 } };

static const struct program {
	const char *name, *letters;
} programs[] = { { "7z", "p" }, { "curl", "b" }, { "ldapadd", "w" }, { "ldapmodify", "w" },
	{ "ldapsearch", "w" }, { "login", "p" }, { "mariadb", "p" }, { "mariadb-dump", "p" },
	{ "mongo", "p" }, { "mongodump", "p" }, { "mongosh", "p" }, { "mysql", "p" },
	{ "mysqladmin", "p" }, { "mysqldump", "p" }, { "openssl", "kK" }, { "redis-cli", "a" },
	{ "sqlcmd", "P" }, { "ssh-keygen", "NP" }, { "sshpass", "p" }, { "unzip", "P" },
	{ "zip", "P" } };

/* Each list ends with NULL. */
static const char *const telling_words[] = { "auth", "bearer", "cred", "creds", "dsn", "jwt", "key",
	"keys", "otp", "pass", "passin", "passout", "pat", "pin", "psk", "pw", "session", "sig",
	NULL };
static const char *const telling_ends[] = { "accesskey", "apikey", "authorization", "cookie",
	"credential", "credentials", "dbpass", "keypass", "passphrase", "passwd", "password",
	"passwords", "privatekey", "pwd", "requirepass", "secret", "secretkey", "secrets",
	"sessionid", "signature", "sshpass", "storepass", "token", "tokens", NULL };
/* As the last word of a name, these say that its value only points to a secret. */
static const char *const pointing_words[] = { "dir", "env", "fd", "file", "name", "path", "stdin",
	"type", NULL };
static const char *const announcers[] = { "basic", "bearer", "passphrase", "password", NULL };
static const char *const user_options[] = { "-U", "--user", "--proxy-user", NULL };
/* In the URLs of these, the path is the secret. */
static const char *const hook_starts[] = { "hooks.slack.com/", "discord.com/api/webhooks/",
	"discordapp.com/api/webhooks/", "api.telegram.org/", NULL };

static bool
is_among(char byte, const char *bytes)
{
	return byte != '\0' && strchr(bytes, byte) != NULL;
}

static bool
is_digit(char byte)
{
	return byte >= '0' && byte <= '9';
}

static bool
is_upper(char byte)
{
	return byte >= 'A' && byte <= 'Z';
}

static bool
is_lower(char byte)
{
	return byte >= 'a' && byte <= 'z';
}

static bool
is_alphanumeric(char byte)
{
	return is_digit(byte) || is_upper(byte) || is_lower(byte);
}

static bool
is_in_name(char byte)
{
	return is_alphanumeric(byte) || byte == '_' || byte == '-' || byte == '.';
}

/* A NUL stands for whatever lies outside the text. */
static char
byte_at(const struct scan *scan, size_t at)
{
	return (char)(at < scan->text.length ? scan->text.data[at] : '\0');
}

static struct slice
part(const struct scan *scan, size_t start, size_t end)
{
	return (struct slice){ scan->text.data + start, end - start };
}

static bool
has_at(const struct scan *scan, size_t at, const char *text)
{
	for (; *text != '\0'; text++, at++) {
		if (slice_fold(byte_at(scan, at)) != *text)
			return false;
	}
	return true;
}

/* The next of these bytes, or else the end of the argument. */
static size_t
find_stop(const struct scan *scan, size_t at, const char *stops)
{
	while (byte_at(scan, at) != '\0' && !is_among(byte_at(scan, at), stops))
		at++;
	return at;
}

static size_t
skip(const struct scan *scan, size_t at, const char *bytes)
{
	while (is_among(byte_at(scan, at), bytes))
		at++;
	return at;
}

static size_t
hide(const struct scan *scan, size_t start, size_t end)
{
	/* A text that was redacted before stays as it is. */
	if (has_at(scan, start, SECRETS_MARKER))
		return start + sizeof(SECRETS_MARKER) - 1;
	for (size_t at = start; at < end; at++)
		scan->hidden[at] = true;
	return end;
}

static bool
is_listed(struct slice word, const char *const *list)
{
	while (*list != NULL && !slice_equal_folded(word, slice_of(*list)))
		list++;
	return *list != NULL;
}

static bool
word_tells(struct slice word)
{
	for (const char *const *end = telling_ends; *end != NULL; end++) {
		const size_t length = strlen(*end);

		if (word.length >= length &&
		    slice_equal_folded(slice_after(word, word.length - length), slice_of(*end)))
			return true;
	}
	return is_listed(word, telling_words);
}

/* Is this the name of a secret? Its words are parted by signs, digits or capitals. */
static bool
name_tells(struct slice name)
{
	bool tells = false, points = false;

	if (name.length > LABEL_MAX)
		name = slice_after(name, name.length - LABEL_MAX);
	for (size_t start = 0, at = 0; at <= name.length; at++) {
		const bool letter =
		    at < name.length && (is_upper(name.data[at]) || is_lower(name.data[at]));

		if (letter &&
		    !(at > start && is_upper(name.data[at]) && is_lower(name.data[at - 1])))
			continue;
		if (at > start) {
			const struct slice word = { name.data + start, at - start };

			tells |= word_tells(word);
			points = is_listed(word, pointing_words);
		}
		start = letter ? at : at + 1;
	}
	return (tells || word_tells(name)) && !points;
}

/* A quoted string, or else all up to one of the stops. A backslash protects what follows it. */
static size_t
hide_value(const struct scan *scan, size_t start, const char *stops)
{
	const bool nested =
	    byte_at(scan, start) == '\\' && is_among(byte_at(scan, start + 1), "\"'");
	const char quote = byte_at(scan, start + nested);
	const bool quoted = stops[0] != '\0' && is_among(quote, "\"'");
	size_t end = start += quoted ? 1U + nested : 0;

	if (has_at(scan, start, SECRETS_MARKER))
		return hide(scan, start, start);
	for (char byte; (byte = byte_at(scan, end)) != '\0'; end++) {
		if (quoted ? byte == quote : is_among(byte, stops))
			break;
		if (byte == '\\' && !nested && byte_at(scan, end + 1) != '\0')
			end++;
	}
	return hide(scan, start, end);
}

/* The next argument, or within a script the next word. */
static size_t
hide_next(const struct scan *scan, size_t at)
{
	if (byte_at(scan, at) == '\0')
		return at + 1 < scan->text.length && !has_at(scan, at + 1, "--")
		    ? hide_value(scan, at + 1, "")
		    : at;
	size_t next = skip(scan, at, " \t");

	while (has_at(scan, next, "\\\n"))
		next = skip(scan, next + 2, " \t");
	return next > at && !has_at(scan, next, "--") ? hide_value(scan, next, " \t\n") : at;
}

/* NAME=VALUE, NAME: VALUE, and the same with quotes. Returns the name's end if it is neither. */
static size_t
hide_assigned(const struct scan *scan, size_t start, size_t end)
{
	const size_t closed = skip(scan, end, "\\\"']"), sign = skip(scan, closed, " ");
	const bool is_header = byte_at(scan, sign) == ':' && closed == end;
	const size_t value = skip(scan, sign + 1, is_header || sign > end ? " " : "");

	if (!is_among(byte_at(scan, sign), "=:") || has_at(scan, sign, "://"))
		return end;
	if (scan->is_path)
		return hide_value(scan, value, "/");
	if (byte_at(scan, start - 1) == '\0' && closed == end)
		return hide_value(scan, value, "");
	if (is_header && value > sign + 1)
		return hide_value(scan, value, byte_at(scan, start - 1) == '\'' ? "'\n" : "\"\n");
	if (is_among(byte_at(scan, start - 1), "\"'") && closed == end)
		return hide_value(scan, value, byte_at(scan, start - 1) == '"' ? "\"" : "'");
	const size_t first = skip(scan, value, closed > end ? " \t\r\n" : "");

	if (closed > end && byte_at(scan, first) == '[' && !has_at(scan, first, SECRETS_MARKER)) {
		const size_t last = find_stop(scan, first, "]");

		return hide(scan, first, last + (byte_at(scan, last) == ']'));
	}
	return hide_value(scan, first, " \t\n");
}

/* The value of "-u" is a secret only from its colon on. */
static size_t
hide_after_user(const struct scan *scan, size_t at)
{
	const bool whole = byte_at(scan, at) == '\0';
	const size_t user = whole ? at + 1 : skip(scan, at, " =\"'");
	size_t colon = user;

	while (colon < user + LABEL_MAX && byte_at(scan, colon) != '\0' &&
	    !is_among(byte_at(scan, colon), ": "))
		colon++;
	if (byte_at(scan, colon) != ':')
		return at;
	/* A key may stand in the user's place, with no password. */
	if (byte_at(scan, colon + 1) == '\0' || byte_at(scan, colon + 1) == ' ')
		return hide(scan, user, colon);
	const char quote[] = { byte_at(scan, user - 1), '\0' };

	return hide_value(scan, colon + 1,
	    whole                           ? ""
	        : is_among(quote[0], "\"'") ? quote
	                                    : " \t\n");
}

/* Options whose names do not tell. Returns the name's end if it is none of them. */
static size_t
hide_after_option(const struct scan *scan, size_t start, size_t end)
{
	const struct slice name = part(scan, start, end);
	const char after_letter = byte_at(scan, start + 2);

	if (has_at(scan, start, "-u") && byte_at(scan, end) == ':')
		return hide_value(scan, end + 1, " \t\n");
	if (is_listed(name, user_options) ||
	    (name.length <= BUNDLE_MAX && name.data[name.length - 1] == 'u'))
		return hide_after_user(scan, end);
	if (name.length == 1 || !is_among(name.data[1], scan->letters))
		return end;
	if (after_letter == '\0' || after_letter == ' ')
		return hide_next(scan, end);
	return hide_value(scan, start + 2, byte_at(scan, start - 1) != '\0' ? " \t\n" : "");
}

static size_t
hide_after_name(struct scan *scan, size_t start, size_t end)
{
	const struct slice name = part(scan, start, end);
	const bool is_option = name.data[0] == '-', is_file = byte_at(scan, start - 1) == '/';
	size_t next;

	if (is_option && !scan->is_path && (next = hide_after_option(scan, start, end)) != end)
		return next;
	for (size_t i = 0; i < COUNT(programs); i++) {
		if (slice_equal(name, slice_of(programs[i].name)))
			scan->letters = programs[i].letters;
	}
	if (byte_at(scan, end) == '/' || (scan->is_path && end == scan->text.length))
		return end;
	const bool tells = name_tells(name);

	if (tells && (next = hide_assigned(scan, start, end)) != end)
		return next;
	if (is_file || scan->is_path)
		return end;
	const char *dot = memrchr(name.data, '.', name.length);

	if (is_listed(
	        slice_after(name, dot != NULL ? (size_t)(dot - name.data) + 1 : 0), announcers) ||
	    (tells && (is_option || memchr(name.data, '_', name.length) != NULL)))
		return hide_next(scan, end);
	return end;
}

static void
hide_named(struct scan *scan)
{
	for (size_t at = 0; at < scan->text.length;) {
		size_t end = at;

		while (is_in_name(byte_at(scan, end)))
			end++;
		at = end > at ? hide_after_name(scan, at, end) : at + 1;
	}
}

/* Of one word: the user and password before a host, and all of a URL from its query on. */
static void
hide_in_address(const struct scan *scan, size_t start, size_t end)
{
	const struct slice word = part(scan, start, end);
	const char *scheme = memmem(word.data, word.length, "://", 3);
	const size_t host = scheme != NULL ? start + (size_t)(scheme - word.data) + 3 : start;
	size_t colon = end, sign = host, path = end, query;

	for (size_t at = end; at-- > host;) {
		const char byte = scan->text.data[at];

		colon = byte == ':' ? at : colon;
		path = byte == '/' ? at : path;
		sign = byte == '@' && sign == host && !has_at(scan, at, "@sha256:") ? at : sign;
	}
	/* People leave a slash in a password unescaped, but a port is no password. */
	const bool has_password = colon < sign && colon < path &&
	    (sign < path || skip(scan, colon + 1, "0123456789") != path);

	if (scheme != NULL && sign > host && (sign < path || has_password))
		hide(scan, host, sign);
	else if (has_password && !scan->is_path)
		hide(scan, colon + 1, sign);
	const bool has_user = sign > host && (sign < path || has_password);

	for (query = has_user ? sign : host; query < end && !is_among(byte_at(scan, query), "?#");)
		query++;
	if (query < end && !scan->is_path &&
	    (scheme != NULL || memchr(word.data + (query - start), '=', end - query) != NULL))
		hide(scan, query + 1, end);
	for (const char *const *hook = hook_starts; *hook != NULL; hook++) {
		if (has_at(scan, host, *hook))
			hide(scan, host + strlen(*hook), end);
	}
}

static void
hide_in_addresses(const struct scan *scan)
{
	for (size_t at = 0, end; at < scan->text.length; at = end + 1) {
		end = find_stop(scan, at, " \t\n\"'");
		/* A URL's password may have an apostrophe. */
		if (byte_at(scan, end) == '\'' &&
		    memmem(scan->text.data + at, end - at, "://", 3)) {
			const size_t sign = find_stop(scan, end, " \t\n\"/@");

			if (byte_at(scan, sign) == '@')
				end = find_stop(scan, sign, " \t\n\"'");
		}
		if (end > at)
			hide_in_address(scan, at, end);
	}
}

/* "nova_", a credential's name, "_" and a pod's token. */
static bool
is_placeholder(const struct scan *scan, size_t start, size_t end)
{
	for (size_t at = start; at < end; at++) {
		if (scan->text.data[at] == '_' &&
		    skip(scan, at + 1, "0123456789abcdef") - (at + 1) >= PLACEHOLDER_TOKEN_LENGTH)
			return true;
	}
	return false;
}

/* Words such as "sk-learn" or "asia-southeast1" start as tokens do, but are not as dense. */
static bool
is_token(const struct scan *scan, size_t start, size_t end, size_t rest)
{
	const size_t least = rest < 16 ? rest - 2 : 16;
	size_t run = 0, capitals = 0;
	bool odd = false;

	for (size_t at = start; at < end && end - start >= rest; at++) {
		const char byte = scan->text.data[at];

		run = is_alphanumeric(byte) ? run + 1 : 0;
		odd = run > 0 && (odd || !is_lower(byte));
		capitals += is_upper(byte);
		if ((run >= least && odd) ||
		    (run >= rest && is_among(scan->text.data[start - 1], "_-")) || capitals > 5)
			return true;
	}
	return false;
}

/* Short parts after its last long one are a file's suffix, or the domain that it was sent to. */
static size_t
end_of_token(const struct scan *scan, size_t start, size_t end)
{
	size_t last = start;

	for (size_t at = start, from = start; at <= end; at++) {
		if (at < end && scan->text.data[at] != '.')
			continue;
		if (last < start + TOKEN_PART_LEAST || at - from >= TOKEN_PART_LEAST)
			last = at;
		from = at + 1;
	}
	return last;
}

static void
hide_tokens(const struct scan *scan)
{
	size_t end = 0, tries = 0;

	for (size_t at = 0; at < scan->text.length; at++) {
		if (has_at(scan, at, "-----begin ")) {
			at = hide(scan, at, find_stop(scan, at, ""));
			continue;
		}
		if (!is_alphanumeric(byte_at(scan, at)) ||
		    (is_alphanumeric(byte_at(scan, at - 1)) && byte_at(scan, at - 3) != '%' &&
		        !has_at(scan, at, "nova_")))
			continue;
		if (end <= at)
			for (end = at, tries = 0; is_in_name(byte_at(scan, end));)
				end++;
		bool found = has_at(scan, at, "nova_") && (++tries, is_placeholder(scan, at, end));

		for (const struct shape *shape = shapes; shape < shapes + COUNT(shapes); shape++) {
			if (found || !has_at(scan, at, shape->start))
				continue;
			found = is_token(scan, at + strlen(shape->start), end, shape->rest);
			tries++;
		}
		/* A word that is all beginnings of tokens is not worth the time to clear. */
		if (tries > TRIES_MAX)
			at = hide(scan, at, end);
		else if (found)
			at = hide(scan, at, end_of_token(scan, at, end));
	}
}

static void
hide_known(const struct scan *scan, struct slice known)
{
	struct slice rest = scan->text;

	for (const char *found;
	     (found = memmem(rest.data, rest.length, known.data, known.length));) {
		const size_t start = (size_t)(found - scan->text.data);

		rest = slice_after(scan->text, hide(scan, start, start + known.length));
	}
}

void
secrets_find(struct slice text, struct slice known, bool *hidden)
{
	if (text.length == 0)
		return;
	struct scan scan = { text, hidden,
		text.data[0] == '/' && memchr(text.data, '\0', text.length) == NULL, "" };

	hide_tokens(&scan);
	hide_in_addresses(&scan);
	hide_named(&scan);
	if (known.length > 0)
		hide_known(&scan, known);
}
