#include <stdio.h>

#define ZLIB_CONST
#include <zlib.h>

#include "conf/bundle/tarball.h"
#include "privsep/slice.h"
#include "privsep/text.h"

#define BLOCK ((size_t)512)
#define STEP 65536U
#define GZIP_WINDOW (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

/* POSIX ustar. Numbers are octal text. */
struct header {
	char name[100], mode[8], uid[8], gid[8], size[12], time[12], sum[8], type;
	char link[100], magic[6], version[2], user[32], group[32], major[8], minor[8];
	char prefix[155], unused[12];
};

_Static_assert(sizeof(struct header) == BLOCK, "a header is one block");

static const char zeros[2 * BLOCK];

static size_t
padding(size_t size)
{
	return (BLOCK - size % BLOCK) % BLOCK;
}

static uint32_t
sum_of(struct header header)
{
	uint32_t sum = 0;

	memset(header.sum, ' ', sizeof(header.sum));
	for (size_t i = 0; i < sizeof(header); i++)
		sum += ((const uint8_t *)&header)[i];
	return sum;
}

bool
tarball_is_likely(struct slice bytes)
{
	return bytes.length >= 2 && memcmp(bytes.data, "\x1f\x8b", 2) == 0;
}

static void
put_file(struct buffer *tar, const struct tarball_file *file)
{
	struct header header = { .mode = "0000644",
		.uid = "0000000",
		.gid = "0000000",
		.time = "00000000000",
		.type = '0',
		.magic = "ustar",
		.version = { '0', '0' } };

	snprintf(header.name, sizeof(header.name), "%s", file->name);
	snprintf(header.size, sizeof(header.size), "%011o", (uint32_t)file->contents.length);
	snprintf(header.sum, sizeof(header.sum), "%07o", sum_of(header) & 07777777);
	buffer_append(tar, &header, sizeof(header));
	buffer_append_slice(tar, file->contents);
	buffer_append(tar, zeros, padding(file->contents.length));
}

/* Runs deflate() or inflate() until it ends or fails, or the output has passed the limit. */
static int
pump(z_stream *stream, int (*step)(z_stream *, int), int flush, struct buffer *output)
{
	int result = Z_OK;

	while (result == Z_OK && stream->total_out <= TARBALL_UNPACKED_MAX) {
		if ((stream->next_out = (Bytef *)buffer_reserve(output, STEP)) == NULL)
			return Z_MEM_ERROR;
		stream->avail_out = STEP;
		result = step(stream, flush);
		buffer_commit(output, STEP - stream->avail_out);
	}
	return result;
}

/* By default, zlib's header has no name and no time. */
static int
pack(struct slice tar, struct buffer *packed)
{
	z_stream stream = { .next_in = (const Bytef *)tar.data, .avail_in = (uInt)tar.length };

	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
	        Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	const int result = pump(&stream, deflate, Z_FINISH, packed);

	deflateEnd(&stream);
	return result == Z_STREAM_END ? 0 : -ENOMEM;
}

int
tarball_write(const struct tarball_file *files, size_t count, struct buffer *packed)
{
	struct buffer tar = { 0 };
	size_t total = sizeof(zeros);

	for (size_t i = 0; i < count; i++)
		total += BLOCK + files[i].contents.length + padding(files[i].contents.length);
	if (total > TARBALL_UNPACKED_MAX)
		return -EFBIG;
	for (size_t i = 0; i < count; i++)
		put_file(&tar, &files[i]);
	int error = buffer_append(&tar, zeros, sizeof(zeros));
	if (error == 0)
		error = pack(buffer_slice(&tar), packed);
	buffer_free(&tar);
	return error;
}

static int
refuse(struct buffer *why, const char *cause)
{
	buffer_printf(why, "%s", cause);
	return -EBADMSG;
}

static int
refuse_entry(struct buffer *why, struct slice name, const char *cause)
{
	text_append_json(why, name);
	return refuse(why, cause);
}

static int
unpack(struct slice packed, struct buffer *tar, struct buffer *why)
{
	z_stream stream = { .next_in = (const Bytef *)packed.data,
		.avail_in = (uInt)packed.length };

	if (!tarball_is_likely(packed))
		return refuse(why, packed.length == 0 ? "it is empty" : "it is not a gzip file");
	if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK)
		return refuse(why, "out of memory");
	const int result = pump(&stream, inflate, Z_NO_FLUSH, tar);

	inflateEnd(&stream);
	if (stream.total_out > TARBALL_UNPACKED_MAX) {
		buffer_printf(why, "it unpacks to more than %zu MiB", TARBALL_UNPACKED_MAX >> 20);
		return -EFBIG;
	}
	if (result == Z_MEM_ERROR)
		return refuse(why, "out of memory");
	if (result != Z_STREAM_END)
		return refuse(why, "it is damaged or cut short");
	return stream.total_in < packed.length ? refuse(why, "more follows its gzip stream") : 0;
}

static bool
read_octal(const char *field, size_t size, uint64_t *value)
{
	size_t i = 0;

	for (*value = 0; i < size && field[i] >= '0' && field[i] <= '7'; i++)
		*value = *value * 8 + (uint64_t)(field[i] - '0');
	const bool any = i > 0;

	while (i < size && (field[i] == ' ' || field[i] == '\0'))
		i++;
	return any && i == size;
}

static bool
is_all_zeros(struct slice bytes)
{
	for (size_t i = 0; i < bytes.length; i++) {
		if (bytes.data[i] != '\0')
			return false;
	}
	return true;
}

static int
take_file(const struct header *header, struct slice contents, struct tarball_file *files,
    size_t count, struct buffer *why)
{
	const struct slice name = { header->name, strnlen(header->name, sizeof(header->name)) };
	/* OPA's own bundles have a slash in front. */
	const struct slice bare = slice_after(name, header->name[0] == '/');

	if (header->type == 'x' || header->type == 'g')
		return refuse(why, "its tar has pax headers; pack it as ustar");
	if (header->type != '0' && header->type != '\0')
		return refuse_entry(why, name, " in it is not a plain file");
	for (size_t i = 0; i < count && header->prefix[0] == '\0'; i++) {
		if (!slice_equal(bare, slice_of(files[i].name)))
			continue;
		if (files[i].contents.data != NULL)
			return refuse_entry(why, name, " is in it twice");
		files[i].contents = contents;
		return 0;
	}
	return refuse_entry(why, name, " does not belong in it");
}

int
tarball_read(struct slice packed, struct tarball_file *files, size_t count, struct buffer *unpacked,
    struct buffer *why)
{
	int error = unpack(packed, unpacked, why);
	struct slice rest = buffer_slice(unpacked);

	for (size_t i = 0; i < count; i++)
		files[i].contents = (struct slice){ 0 };
	while (error == 0 && !is_all_zeros(rest)) {
		struct header header;
		uint64_t size, sum;

		if (rest.length < BLOCK)
			return refuse(why, "its tar is damaged or cut short");
		memcpy(&header, rest.data, BLOCK);
		rest = slice_after(rest, BLOCK);
		if (!read_octal(header.sum, sizeof(header.sum), &sum) || sum != sum_of(header) ||
		    !read_octal(header.size, sizeof(header.size), &size) ||
		    size + padding(size) > rest.length)
			return refuse(why, "its tar is damaged or cut short");
		error = take_file(&header, (struct slice){ rest.data, size }, files, count, why);
		rest = slice_after(rest, size + padding(size));
	}
	return error;
}
