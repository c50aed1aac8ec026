/*
 * Finds the node's own files in the trees that a pod is given. Folders are compared by inode, so
 * neither a link nor a bind mount of one passes for another place.
 */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "conf/novactl/placed/placed.h"
#include "conf/novactl/run/run.h"

/* If the path is that file or lies beneath it, returns the rest of the path: "" or "/more". */
static const char *
beneath(const char *path, const char *ancestor)
{
	struct stat wanted, status;
	char prefix[PATH_MAX];

	if (stat(ancestor, &wanted) != 0)
		return NULL;
	for (const char *rest = path;; rest = strchrnul(rest + 1, '/')) {
		snprintf(
		    prefix, sizeof(prefix), "%.*s", rest == path ? 1 : (int)(rest - path), path);
		if (stat(prefix, &status) == 0 && status.st_dev == wanted.st_dev &&
		    status.st_ino == wanted.st_ino)
			return rest;
		if (*rest == '\0')
			return NULL;
	}
}

static size_t
depth_of(const char *path)
{
	size_t depth = 0;

	for (; *path != '\0'; path++)
		depth += *path == '/';
	return depth;
}

static int
compare_depths(const void *first, const void *second)
{
	return (int)depth_of(*(char *const *)first) - (int)depth_of(*(char *const *)second);
}

/*
 * A path that does not exist is remembered up to its first missing name. The shallowest are hidden
 * first: the launcher cannot take a name out of a folder once it has copied that folder's mounts.
 */
void
hide_remember(struct layout *layout, const char *path)
{
	char *known = run_format("%s", path), resolved[PATH_MAX];
	const char *missing = NULL;

	while (realpath(known[0] == '\0' ? "/" : known, resolved) == NULL) {
		char *slash = strrchr(known, '/');

		if (slash == NULL)
			run_fail("cannot resolve %s, which the pod must not see", path);
		*slash = '\0';
		missing = slash + 1;
	}
	if (missing == NULL)
		texts_add(&layout->hidden, run_format("%s", resolved));
	else
		texts_add(&layout->hidden,
		    run_format("%s/%s", strcmp(resolved, "/") == 0 ? "" : resolved, missing));
	qsort(layout->hidden.items, layout->hidden.count, sizeof(char *), compare_depths);
	free(known);
}

/* Whether hiding another path takes care of this one. */
static bool
is_implied(const struct texts *hidden, size_t index)
{
	const char *path = hidden->items[index];

	for (size_t i = 0; i < hidden->count; i++) {
		const size_t length = strlen(hidden->items[i]);

		if (strncmp(path, hidden->items[i], length) == 0 &&
		    (path[length] == '/' || (path[length] == '\0' && i < index)))
			return true;
	}
	return false;
}

static void
add_steps(struct layout *layout, const struct volume *tree, const char *rest)
{
	char *path = run_format("%s%s", tree->guest, rest);

	/* Or the app could move a parent aside, and put its own policy where the node looks. */
	for (char *slash = strchr(path + strlen(tree->guest) + 1, '/');
	     slash != NULL && !tree->readonly; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		layout_add(layout, STEP_PIN, path, "");
		*slash = '/';
	}
	layout_add(layout, tree->readonly ? STEP_REMOVE : STEP_COVER, path, "");
	free(path);
}

/* A placed pod's root folder lies in director.images, which is hidden from pods as a whole. */
static bool
is_offered(const char *tree, const char *hidden)
{
	const struct warrant *warrant = placed_warrant();
	const char *rest = warrant != NULL ? beneath(tree, warrant->bounds.images_dir) : NULL;
	char images[PATH_MAX];

	return rest != NULL && *rest != '\0' &&
	    realpath(warrant->bounds.images_dir, images) != NULL && beneath(images, hidden) != NULL;
}

void
hide_within(struct layout *layout, const struct volume *tree)
{
	for (size_t i = 0; i < layout->hidden.count; i++) {
		const char *hidden = layout->hidden.items[i];
		const char *rest = beneath(hidden, tree->host);

		if (beneath(tree->host, hidden) != NULL && !is_offered(tree->host, hidden))
			run_fail(
			    "cannot show %s to a pod: %s belongs to the node; use another place",
			    tree->host, hidden);
		if (rest != NULL && !is_implied(&layout->hidden, i))
			add_steps(layout, tree, rest);
	}
}
