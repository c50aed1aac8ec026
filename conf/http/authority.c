/* A host and its port, as a request names them. */
#include <errno.h>

#include "conf/http/http.h"
#include "conf/http/syntax.h"

#define DNS_NAME_MAX 253
#define DNS_LABEL_MAX 63

static int
read_address(struct slice text, struct authority *authority)
{
	if (address_parse(text, &authority->address) != 0)
		return -EINVAL;
	authority->is_address = true;
	address_format(&authority->address, authority->host);
	return 0;
}

/* A name that ends in such a label is an address to inet_aton(3) and to browsers. */
static bool
is_number(struct slice label)
{
	if (label.length >= 2 && label.data[0] == '0' && slice_fold(label.data[1]) == 'x')
		return syntax_all(slice_after(label, 2), SYNTAX_HEX);
	return syntax_all(label, SYNTAX_DIGIT);
}

static int
read_name(struct slice text, struct authority *authority)
{
	const size_t length = text.length - (text.data[text.length - 1] == '.' ? 1 : 0);
	struct slice rest = { text.data, length }, label;
	bool more;

	if (length > DNS_NAME_MAX)
		return -EINVAL;
	do {
		more = syntax_cut(&rest, '.', &label);
		if (label.length == 0 || label.length > DNS_LABEL_MAX ||
		    !syntax_all(label, SYNTAX_LABEL))
			return -EINVAL;
	} while (more);
	if (is_number(label))
		return read_address(text, authority);
	for (size_t i = 0; i < length; i++)
		authority->host[i] = slice_fold(text.data[i]);
	return 0;
}

int
authority_parse_host(struct slice text, struct authority *authority)
{
	*authority = (struct authority){ 0 };
	if (text.length == 0)
		return -EINVAL;
	if (memchr(text.data, ':', text.length) == NULL)
		return read_name(text, authority);
	if (text.data[0] == '[' && text.data[text.length - 1] == ']')
		text = (struct slice){ text.data + 1, text.length - 2 };
	return read_address(text, authority);
}

int
authority_parse(struct slice text, struct authority *authority)
{
	struct slice host = text, digits = SLICE("");
	uint64_t port;

	if (!syntax_starts_with(text, SLICE("["))) {
		digits = text;
		syntax_cut(&digits, ':', &host);
	} else {
		const char *end = memmem(text.data, text.length, "]:", 2);

		if (end != NULL) {
			host.length = (size_t)(end - text.data) + 1;
			digits = slice_after(text, host.length + 1);
		}
	}
	if (authority_parse_host(host, authority) != 0)
		return -EINVAL;
	if (digits.length == 0)
		return 0;
	if (syntax_number(digits, UINT16_MAX, &port) != 0 || port == 0)
		return -EINVAL;
	authority->port = (uint16_t)port;
	return 0;
}
