#include <ftw.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "privsep/bpf/loader.h"
#include "privsep/log.h"

#define KERNEL_ENOTSUPP 524 /* it leaks from bpf(2), and has no words */

int
loader_fail(struct loader *loader, int error, const char *format, ...)
{
	char cause[BPF_FAULT_SIZE - 64];
	va_list arguments;

	if (error == -KERNEL_ENOTSUPP)
		error = -EOPNOTSUPP;
	va_start(arguments, format);
	vsnprintf(cause, sizeof(cause), format, arguments);
	va_end(arguments);
	snprintf(loader->fault, sizeof(loader->fault), "%s: %s", cause, strerror(-error));
	return error;
}

/* A verifier's log is long, and says at its end what it objects to. */
static int PRINTF_LIKE(2, 0)
    log_libbpf(enum libbpf_print_level level, const char *format, va_list arguments)
{
	const size_t most = 4096;
	char *text, *rest;

	if (level != LIBBPF_WARN || vasprintf(&text, format, arguments) < 0)
		return 0;
	rest = text + (strlen(text) > most ? strlen(text) - most : 0);
	for (const char *line; (line = strsep(&rest, "\n")) != NULL && line[0] != '\0';)
		log_debug("libbpf: %s", line);
	free(text);
	return 0;
}

static int
open_map(struct loader *loader, const char *name, enum bpf_map_type type)
{
	const bool ring = type == BPF_MAP_TYPE_RINGBUF;
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = ring ? 0 : BPF_F_MMAPABLE);
	int fd = loader->pinned ? bpf_obj_get(name) : -ENOENT;

	if (fd != -ENOENT || loader->ring_size == 0)
		return fd >= 0 ? fd
		               : loader_fail(loader, fd, "cannot open the BPF map \"%s\"", name);
	fd = ring
	    ? bpf_map_create(type, name, 0, 0, loader->ring_size, &options)
	    : bpf_map_create(type, name, sizeof(uint32_t), sizeof(struct losses), 1, &options);
	if (fd < 0)
		return loader_fail(loader, fd, "cannot make the BPF map \"%s\"", name);
	const int error = loader->pinned ? loader_pin(loader, fd, name) : 0;

	if (error != 0)
		close(fd);
	return error != 0 ? error : fd;
}

int
loader_open(struct loader *loader, bool pinned, uint32_t ring_size)
{
	struct bpf_map_info ring = { 0 };
	uint32_t size = sizeof(ring);

	*loader = (struct loader){ .pinned = pinned, .ring = -1, .ring_size = ring_size };
	libbpf_set_print(log_libbpf);
	int error = loader->losses = open_map(loader, "losses", BPF_MAP_TYPE_ARRAY);

	if (error >= 0)
		error = loader->ring = open_map(loader, "ring", BPF_MAP_TYPE_RINGBUF);
	if (error >= 0 && (error = bpf_obj_get_info_by_fd(loader->ring, &ring, &size)) != 0)
		loader_fail(loader, error, "cannot examine the ring");
	if (error != 0)
		loader_close(loader);
	loader->ring_id = ring.id;
	loader->ring_size = ring.max_entries;
	return error;
}

void
loader_close(struct loader *loader)
{
	if (loader->ring >= 0)
		close(loader->ring);
	if (loader->losses >= 0)
		close(loader->losses);
	loader->ring = loader->losses = -1;
	loader->ring_id = loader->ring_size = 0;
}

static int
share(struct bpf_object *object, const char *name, int fd)
{
	struct bpf_map *map = bpf_object__find_map_by_name(object, name);

	return map != NULL ? bpf_map__reuse_fd(map, fd) : 0;
}

int
loader_open_object(struct loader *loader, struct slice bytes, struct bpf_object **object)
{
	*object = bpf_object__open_mem(bytes.data, bytes.length, NULL);
	int error = *object == NULL ? -errno : share(*object, "ring", loader->ring);

	if (error == 0)
		error = share(*object, "losses", loader->losses);
	if (error == 0)
		return 0;
	bpf_object__close(*object);
	*object = NULL;
	return loader_fail(loader, error, "cannot open the BPF programs");
}

/* FNV-1a. */
uint64_t
loader_stamp(struct slice bytes)
{
	uint64_t stamp = UINT64_C(0xcbf29ce484222325);

	for (size_t i = 0; i < bytes.length; i++)
		stamp = (stamp ^ (uint8_t)bytes.data[i]) * UINT64_C(0x100000001b3);
	return stamp;
}

int
loader_pin(struct loader *loader, int fd, const char *path)
{
	char next[PATH_MAX];

	snprintf(next, sizeof(next), "%s-next", path);
	unlink(next);
	if (bpf_obj_pin(fd, next) != 0 || rename(next, path) != 0)
		return loader_fail(loader, -errno, "cannot pin %s", path);
	return 0;
}

static int
remove_one(const char *path, const struct stat *status, int type, struct FTW *place)
{
	return remove(path);
}

int
loader_unpin(struct loader *loader, const char *path)
{
	if (nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) != 0 && errno != ENOENT)
		return loader_fail(loader, -errno, "cannot unpin %s", path);
	return 0;
}
