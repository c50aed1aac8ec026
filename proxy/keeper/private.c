#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "conf/http/syntax.h"
#include "conf/yaml/mark.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/keeper/private.h"
#include "proxy/protocol/vault.h"

int
private_read(enum slot slot, const char *const *names, struct private_file *file)
{
	ssize_t count = 1;
	int fd;
	int error = child_open(slot, names, &fd);

	file->length = 0;
	if (error != 0)
		return error;
	while (error == 0 && count > 0) {
		count = read(fd, file->data + file->length, sizeof(file->data) - file->length);
		if (count < 0)
			error = -errno;
		else
			file->length += (size_t)count;
		if (file->length > PRIVATE_FILE_MAX)
			error = -EFBIG;
	}
	close(fd);
	return error;
}

const char *
private_read_token(const char *const *names, struct private_file *file, struct slice *token)
{
	const int error = private_read(SLOT_SECRET, names, file);
	struct slice text = mark_skip((struct slice){ file->data, file->length });

	while (text.length > 0 && isspace((uint8_t)text.data[text.length - 1]))
		text.length--;
	text = syntax_trim(text);
	*token = error == 0 && vault_is_token(text) ? text : SLICE("");
	if (token->length > 0)
		return NULL;
	return error != 0 ? strerror(-error) : "it must hold one word, of at most 8 KiB";
}

void
private_wipe(struct private_file *file)
{
	explicit_bzero(file->data, file->length);
	file->length = 0;
}
