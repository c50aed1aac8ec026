#include <errno.h>
#include <netinet/in.h>
#include <strings.h>

#include "conf/yaml/url.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

static int
parse_host(struct slice text, char host[HOST_SIZE])
{
	const bool bracketed =
	    text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']';
	struct address address;

	if (bracketed)
		text = (struct slice){ text.data + 1, text.length - 2 };
	if (bracketed != (memchr(text.data, ':', text.length) != NULL))
		return -EINVAL;
	if (address_parse(text, &address) != 0)
		return word_host(text, host);
	address_format(&address, host);
	return 0;
}

int
url_parse_authority(struct slice text, uint64_t port, struct url *url)
{
	const char *colon = memrchr(text.data, ':', text.length);
	struct slice host = text;

	if (colon != NULL && text.data[text.length - 1] != ']') {
		host.length = (size_t)(colon - text.data);
		if (word_number(slice_after(text, host.length + 1), &port) != 0 || port == 0 ||
		    port > UINT16_MAX)
			return -ERANGE;
	}
	url->port = (uint16_t)port;
	return parse_host(host, url->host);
}

/* It goes into a request line as it stands. */
static bool
is_plain(const char *text)
{
	while (*text > ' ' && *text < 0x7f && *text != '\\')
		text++;
	return *text == '\0';
}

bool
url_read(const struct scope *scope, const struct node *node, const char *scheme, const char *advice,
    struct url *url)
{
	const char *text = field_text(scope, node, URL_SIZE);

	if (text == NULL)
		return false;
	const char *mark = strstr(text, "://"), *start = mark != NULL ? mark + 3 : text;
	const struct slice authority = { start, strcspn(start, "/?#") };
	struct url parsed = { .rest = start + authority.length };
	const int error =
	    url_parse_authority(authority, strcmp(scheme, "https") == 0 ? 443 : 80, &parsed);

	/* A password may hold a slash, and then its "@" lies past what reads as the authority. */
	if (error != 0 && strchr(start, '@') != NULL)
		field_error(
		    scope, node, "%s cannot hold a user or a password; %s", node->key, advice);
	else if (mark == NULL ||
	    !slice_equal_folded((struct slice){ text, (size_t)(mark - text) }, slice_of(scheme)))
		field_error(scope, node, "%s must start with %s://", node->key, scheme);
	else if (error == -ERANGE)
		field_error(
		    scope, node, "the port in %s must be from 1 to %d", node->key, UINT16_MAX);
	else if (error != 0)
		field_error(scope, node, "%s needs a host name or an address after %s://",
		    node->key, scheme);
	else if (strchr(parsed.rest, '#') != NULL)
		field_error(scope, node, "%s cannot have a fragment", node->key);
	else if (!is_plain(parsed.rest))
		field_error(scope, node,
		    "%s holds a space, a backslash or more than ASCII; escape it, as in %%20",
		    node->key);
	else {
		*url = parsed;
		return true;
	}
	return false;
}

const char *
url_parse(const char *text, struct url *url)
{
	const bool secure = strncasecmp(text, "https://", strlen("https://")) == 0;

	if (!secure && strncasecmp(text, "http://", strlen("http://")) != 0)
		return "the URL must start with http:// or https://";
	if (strlen(text) >= URL_SIZE)
		return "the URL is longer than 2047 bytes";
	const char *start = strstr(text, "://") + 3;
	const struct slice authority = { start, strcspn(start, "/?#") };
	const int error = url_parse_authority(authority, secure ? 443 : 80, url);

	url->rest = start + authority.length;
	if (error != 0 && strchr(start, '@') != NULL)
		return "the URL cannot hold a user or a password";
	if (error == -ERANGE)
		return "the URL's port must be from 1 to 65535";
	if (error != 0)
		return "the URL needs a host name or an address";
	if (!is_plain(url->rest))
		return "the URL holds a space, a backslash or more than ASCII; escape it, as in "
		       "%20";
	return NULL;
}

bool
url_host_is_loopback(const char *host)
{
	static const struct address ipv6 = { { [15] = 1 } };
	struct address address;

	if (address_parse(slice_of(host), &address) != 0)
		return false;
	return address_is_ipv4(&address) ? address.bytes[12] == IN_LOOPBACKNET
	                                 : address_equal(&address, &ipv6);
}
