/*
 * An image as steps. Each of its top names is a read-only volume, so the app stands in for their
 * owner. Its links are followed here, and the launcher is given paths that pass through none: a
 * link that led elsewhere once something was mounted could move the covers off the node's files.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "conf/image/rootfs.h"
#include "conf/novactl/image/image.h"
#include "conf/yaml/mark.h"
#include "privsep/file.h"
#include "privsep/hash.h"
#include "privsep/slice.h"

#define TOP_NAMES_MAX 512
#define FILE_MAX ((size_t)4 << 20)

/* The pod has its own of each. No link of the image may bring a step into the first three. */
static const char *const own_folders[] = { "/proc", "/sys", "/dev", "/tmp", "/run" };
#define KERNEL_FOLDERS 3

static bool
is_replaced(const struct image *image, const char *path)
{
	for (size_t i = 0; i < image->replaced.count; i++) {
		if (rootfs_is_within(path, image->replaced.items[i]))
			return true;
	}
	return false;
}

static bool
read_link(const void *context, const char *path, char target[PATH_MAX])
{
	const struct image *image = context;

	return !is_replaced(image, path) && rootfs_read_link(&image->root_fd, path, target);
}

bool
image_find(const struct image *image, const char *path, char resolved[PATH_MAX])
{
	return rootfs_resolve(path, true, read_link, image, resolved) == 0 &&
	    !is_replaced(image, resolved);
}

static void
resolve(const struct image *image, const char *path, bool follow_last, char resolved[PATH_MAX])
{
	const int error = rootfs_resolve(path, follow_last, read_link, image, resolved);

	if (error != 0)
		run_fail("cannot resolve %s in the image: %s", path, strerror(-error));
}

void
image_place(struct image *image, enum step_kind kind, const char *path, char placed[PATH_MAX])
{
	const bool mounts = kind == STEP_SCRATCH || kind == STEP_VOLUME || kind == STEP_VOLUME_RO;

	resolve(image, path, mounts, placed);
	bool barred = placed[0] == '\0';

	for (size_t i = 0; i < KERNEL_FOLDERS && strcmp(path, placed) != 0; i++)
		barred |= rootfs_is_within(placed, own_folders[i]) &&
		    !rootfs_is_within(placed, "/dev/shm");
	if (barred)
		run_fail("cannot set up the pod's %s: a link in the image leads it to %s", path,
		    placed[0] == '\0' ? "/" : placed);
	if (!is_replaced(image, placed))
		texts_add(&image->replaced, run_format("%s", placed));
}

static void
add_top_name(struct layout *layout, const char *name)
{
	const struct image *image = layout->image;
	char *path = run_format("/%s", name), target[PATH_MAX];
	char *source = run_format("%s%s", strcmp(image->root, "/") == 0 ? "" : image->root, path);
	struct stat status;

	if (read_link(image, path, target))
		layout_add_exactly(layout, STEP_LINK, path, target);
	else if (!is_replaced(image, path) && lstat(source, &status) == 0 &&
	    (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
		layout_add_exactly(layout, STEP_VOLUME_RO, path, source);
	free(source);
	free(path);
}

void
image_add_root(struct layout *layout)
{
	struct image *image = layout->image;
	DIR *list = rootfs_list(image->root_fd, ".");
	char top[] = "";
	size_t count = 0;

	if (list == NULL)
		run_fail("cannot read %s: %s", image->root, strerror(errno));
	for (size_t i = 0; i < COUNT(own_folders); i++)
		texts_add(&image->replaced, run_format("%s", own_folders[i]));
	for (const char *name; (name = rootfs_next(list)) != NULL;) {
		if (++count > TOP_NAMES_MAX)
			run_fail("the image has over %d names in its root folder", TOP_NAMES_MAX);
		add_top_name(layout, name);
	}
	closedir(list);
	if (image->hold < 0)
		hide_within(layout, &(struct volume){ image->root, top, true });
}

void
image_add_workdir(struct layout *layout, const char *path)
{
	const struct image *image = layout->image;
	char resolved[PATH_MAX];

	resolve(image, path, true, resolved);
	if (resolved[0] == '\0' || faccessat(image->root_fd, resolved + 1, F_OK, 0) == 0)
		return;
	/* The launcher sees to one in a volume or a private folder, or that leads to one. */
	for (size_t i = 0; i < image->replaced.count; i++) {
		if (rootfs_is_within(resolved, image->replaced.items[i]) ||
		    rootfs_is_within(image->replaced.items[i], resolved))
			return;
	}
	layout_add(layout, STEP_SCRATCH, path, "mode=755");
}

/* Merely opening a device may do something. */
int
image_open_regular(int place)
{
	char path[32];
	struct stat status;
	int fd = -1;

	snprintf(path, sizeof(path), "/proc/self/fd/%d", place);
	errno = EMEDIUMTYPE;
	if (fstat(place, &status) == 0 && S_ISREG(status.st_mode))
		fd = open(path, O_RDONLY | O_CLOEXEC);
	fd = fd < 0 ? -errno : fd;
	close(place);
	return fd;
}

bool
image_read(const struct image *image, const char *path, struct buffer *text)
{
	struct buffer contents = { 0 };
	char resolved[PATH_MAX];

	if (!image_find(image, path, resolved))
		return false;
	const int place = rootfs_open(image->root_fd, resolved, O_PATH);
	const int fd = place >= 0 ? image_open_regular(place) : place;

	if (fd < 0)
		return false;
	const int error = file_read(fd, FILE_MAX, &contents);
	const struct slice bytes = buffer_slice(&contents);

	if (error != 0)
		run_fail("cannot read the image's %s: %s", path,
		    error == -EFBIG ? "it is over 4 MiB" : strerror(-error));
	if (buffer_printf(text, "%.*s\n", (int)bytes.length, bytes.data) != 0)
		run_fail("out of memory");
	buffer_free(&contents);
	close(fd);
	return true;
}

/* Appends the lines whose names are new. */
static void
merge_accounts(struct buffer *merged, struct hash *names, const char *line)
{
	line = mark_skip(slice_of(line)).data;
	for (line += strspn(line, "\r\n"); *line != '\0'; line += strspn(line, "\r\n")) {
		const size_t length = strcspn(line, "\r\n"), name = strcspn(line, ":\r\n");

		if (hash_get(names, line, name) == NULL &&
		    (hash_put(names, line, name, names) != 0 ||
		        buffer_printf(merged, "%.*s\n", (int)length, line) != 0))
			run_fail("out of memory");
		line += length;
	}
}

void
image_add_accounts(struct layout *layout, const char *path, const char *own)
{
	struct buffer theirs = { 0 }, merged = { 0 };
	struct hash names = { 0 };
	const char *app = strstr(own, "\nnova:") + 1;
	char *first = run_format("%.*s", (int)strcspn(app, "\n"), app);

	/* First, so that the app's number leads to its own name and home. */
	merge_accounts(&merged, &names, first);
	if (image_read(layout->image, path, &theirs))
		merge_accounts(&merged, &names, buffer_slice(&theirs).data);
	merge_accounts(&merged, &names, own);
	layout_add(layout, STEP_FILE, path, buffer_slice(&merged).data);
	hash_free(&names, NULL);
	buffer_free(&merged);
	buffer_free(&theirs);
	free(first);
}
