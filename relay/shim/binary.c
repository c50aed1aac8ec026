/* Finds the files that an exec would run, as the kernel will, and hashes them. */
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* The plain SHA-256 calls need none of the rest of OpenSSL, which every pod would have to load. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>

#include "privsep/hash.h"
#include "privsep/slice.h"
#include "relay/shim/confine.h"

#define HEAD_SIZE 256 /* as much of a script as the kernel reads */
#define STEP_SIZE 131072
#define FILE_SIZE_MAX ((off_t)2 << 30)
#define KNOWN_MAX 4096
#define SETTLED_SECONDS 2 /* after which a change is sure to give a file another ctime */

struct version {
	uint64_t device, inode, size;
	struct timespec modified, changed;
};

struct file {
	char *name, *path;
	int fd;
	struct version version;
	bool is_settled; /* so its hash may be kept */
	uint8_t hash[SYSCALL_HASH_SIZE];
};

struct binary {
	char *subject;
	struct file files[SYSCALL_FILES_MAX];
	uint32_t count, hashed;
	off_t offset; /* in the file being hashed */
	SHA256_CTX context;
};

static struct hash known; /* from a version to its hash */

/* A file that the app can write is hashed each time: through a mapping it can change unnoticed. */
static bool
is_settled(int fd, const struct stat *status)
{
	struct statvfs system;

	return fstatvfs(fd, &system) == 0 && (system.f_flag & ST_RDONLY) &&
	    time(NULL) - status->st_ctim.tv_sec >= SETTLED_SECONDS;
}

static int
add_file(struct binary *binary, const char *name, int place)
{
	char path[SYSCALL_PATH_SIZE];
	struct stat status;

	if (fstat(place, &status) != 0)
		return -ENODATA;
	if (binary->count == COUNT(binary->files) || S_ISLNK(status.st_mode))
		return -ELOOP;
	if (!S_ISREG(status.st_mode) || faccessat(place, "", X_OK, AT_EMPTY_PATH) != 0)
		return -EACCES;
	if (status.st_size > FILE_SIZE_MAX || target_path(place, path) != 0)
		return -ENODATA;
	struct file *file = &binary->files[binary->count++];
	*file = (struct file){ .name = strdup(name),
		.path = strdup(path),
		.fd = target_reopen(place),
		.version = { status.st_dev, status.st_ino, (uint64_t)status.st_size, status.st_mtim,
		    status.st_ctim },
		.is_settled = is_settled(place, &status) };
	return file->name == NULL || file->path == NULL || file->fd < 0 ? -ENODATA : 0;
}

/* Leaves the name empty unless the file is a script. */
static int
read_interpreter(int fd, char name[SYSCALL_PATH_SIZE])
{
	char head[HEAD_SIZE + 1] = "";

	name[0] = '\0';
	if (pread(fd, head, HEAD_SIZE, 0) < 0)
		return -ENODATA;
	if (head[0] != '#' || head[1] != '!')
		return 0;
	const char *start = head + 2 + strspn(head + 2, " \t");
	const size_t length = strcspn(start, " \t\n");
	if (length == 0 || start + length == head + HEAD_SIZE)
		return -ENOEXEC;
	snprintf(name, SYSCALL_PATH_SIZE, "%.*s", (int)length, start);
	return 0;
}

int
binary_open(struct binary **result, pid_t thread, const struct syscall_call *call)
{
	struct binary *binary = *result = calloc(1, sizeof(*binary));
	int flags = call->number == SYS_execveat ? (int)call->arguments[4] : 0;
	char name[SYSCALL_PATH_SIZE];
	struct target_name where;

	if (binary == NULL || !target_find_name(call, 0, &where))
		return -ENODATA;
	int error = target_read_text(thread, where.address, name);
	if (error != 0)
		return error == -EFAULT || error == -ENAMETOOLONG ? error : -ENODATA;
	binary->subject = strdup(name);
	SHA256_Init(&binary->context);
	do {
		const int place = target_resolve(thread, where.folder, name, flags);

		if (place < 0)
			return place == -EMFILE || place == -ENOMEM ? -ENODATA : place;
		error = add_file(binary, name, place);
		close(place);
		if (error == 0)
			error = read_interpreter(binary->files[binary->count - 1].fd, name);
		where.folder = AT_FDCWD;
		flags = 0;
	} while (error == 0 && name[0] != '\0');
	return error;
}

static void
remember(const struct file *file)
{
	uint8_t *copy = malloc(sizeof(file->hash));

	if (known.count >= KNOWN_MAX)
		hash_free(&known, free);
	if (copy == NULL)
		return;
	memcpy(copy, file->hash, sizeof(file->hash));
	if (hash_put(&known, &file->version, sizeof(file->version), copy) != 0)
		free(copy);
}

int
binary_advance(struct binary *binary)
{
	static uint8_t bytes[STEP_SIZE];
	struct file *file = &binary->files[binary->hashed];
	const uint8_t *hash =
	    file->is_settled ? hash_get(&known, &file->version, sizeof(file->version)) : NULL;

	if (hash != NULL) {
		memcpy(file->hash, hash, sizeof(file->hash));
	} else {
		const ssize_t count = pread(file->fd, bytes, sizeof(bytes), binary->offset);

		if (count < 0 || (binary->offset += count) > FILE_SIZE_MAX)
			return -ENODATA;
		SHA256_Update(&binary->context, bytes, (size_t)count);
		if (count > 0)
			return -EAGAIN;
		SHA256_Final(file->hash, &binary->context);
		if (file->is_settled)
			remember(file);
	}
	SHA256_Init(&binary->context);
	binary->offset = 0;
	return ++binary->hashed < binary->count ? -EAGAIN : 0;
}

void
binary_describe(const struct binary *binary, struct syscall_event *event)
{
	if (binary == NULL || binary->subject == NULL)
		return;
	event->subject = slice_of(binary->subject);
	event->file_count = binary->hashed;
	for (uint32_t i = 0; i < binary->hashed; i++) {
		event->files[i].name = slice_of(binary->files[i].name);
		event->files[i].path = slice_of(binary->files[i].path);
		memcpy(event->files[i].hash, binary->files[i].hash, SYSCALL_HASH_SIZE);
	}
}

bool
binary_loader(const struct binary *binary, char name[SYSCALL_PATH_SIZE])
{
	const int fd = binary->files[binary->count - 1].fd;
	ElfW(Ehdr) header;
	ElfW(Phdr) segments[64];

	if (pread(fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return false;
	const ssize_t size = pread(fd, segments, sizeof(segments), (off_t)header.e_phoff);
	for (ssize_t i = 0; i < header.e_phnum && i < size / (ssize_t)sizeof(segments[0]); i++) {
		if (segments[i].p_type != PT_INTERP)
			continue;
		const ssize_t count =
		    pread(fd, name, SYSCALL_PATH_SIZE, (off_t)segments[i].p_offset);
		return count > 0 && memchr(name, 0, (size_t)count) != NULL;
	}
	return false;
}

void
binary_free(struct binary *binary)
{
	if (binary == NULL)
		return;
	for (struct file *file = binary->files; file < binary->files + binary->count; file++) {
		free(file->name);
		free(file->path);
		if (file->fd >= 0)
			close(file->fd);
	}
	free(binary->subject);
	free(binary);
}
