/* "novactl run --image": a pod's root, and how to run it. Whatever fails here ends the command. */
#ifndef CONF_NOVACTL_IMAGE_IMAGE_H
#define CONF_NOVACTL_IMAGE_IMAGE_H

#include "conf/image/digest.h"
#include "conf/novactl/run/run.h"

/* PATH[:TAG][@DIGEST], taken apart. */
struct image_reference {
	const char *text;
	char path[PATH_MAX], tag[HOST_SIZE], digest[DIGEST_SIZE];
	int fd;
	bool is_layout;
};

struct image {
	char *root;               /* on the host, with links resolved */
	char digest[DIGEST_SIZE]; /* empty for a root folder */
	int root_fd;
	int hold; /* keeps it in the cache; -1 for a root folder, which is used in place */
	struct texts variables, entrypoint, command, workdir;
	struct texts replaced; /* the places of the pod that no longer show the image */
};

/* image.c. Readies any image, and settles the options' command and working folder. */
void image_prepare(struct run_options *options);

/* unpack.c. Fills in the root, the hold and the config. */
void unpack_run(const struct image_reference *reference, struct image *image);

/* root.c */
void image_add_root(struct layout *layout);
/* Adds the step that an image needs for a working folder that it lacks. */
void image_add_workdir(struct layout *layout, const char *path);
/* Adds /etc/passwd or /etc/group: the pod's own entries, and the image's. */
void image_add_accounts(struct layout *layout, const char *path, const char *own);
/* Where a path of the pod leads. Returns false unless the image still shows there. */
bool image_find(const struct image *image, const char *path, char resolved[PATH_MAX]);
/* Where a step that is about to be added must act, by the links of the image that still show. */
void image_place(struct image *image, enum step_kind kind, const char *path, char placed[PATH_MAX]);
/* Takes an O_PATH descriptor. Returns one to read, or -EMEDIUMTYPE unless it is a regular file. */
int image_open_regular(int place);
/* Appends the text of a regular file, and a newline. Returns false if the pod would see none. */
bool image_read(const struct image *image, const char *path, struct buffer *text);

#endif
