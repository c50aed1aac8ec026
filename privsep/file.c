#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "privsep/file.h"

#define SEALS (F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)

int
file_read(int fd, size_t limit, struct buffer *contents)
{
	for (size_t total = 0; total <= limit;) {
		char *room = buffer_reserve(contents, FILE_READ_STEP);

		if (room == NULL)
			return -ENOMEM;
		ssize_t count = pread(fd, room, FILE_READ_STEP, (off_t)total);
		if (count < 0 && errno == ESPIPE)
			count = read(fd, room, FILE_READ_STEP);
		const int error = count < 0 ? -errno : 0;
		buffer_commit(contents, count > 0 ? (size_t)count : 0);
		if (count <= 0)
			return error;
		total += (size_t)count;
	}
	return -EFBIG;
}

int
file_write(int fd, struct slice contents)
{
	for (size_t done = 0; done < contents.length;) {
		const ssize_t count = write(fd, contents.data + done, contents.length - done);

		if (count < 0 && errno != EINTR)
			return -errno;
		done += count > 0 ? (size_t)count : 0;
	}
	return 0;
}

int
file_seal(const char *name, struct slice contents)
{
	const int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	int error = file_write(fd, contents);
	if (error == 0 && fcntl(fd, F_ADD_SEALS, SEALS) != 0)
		error = -errno;
	if (error != 0)
		close(fd);
	return error != 0 ? error : fd;
}

int
file_read_sealed(int fd, struct buffer *contents)
{
	const int seals = fcntl(fd, F_GET_SEALS);

	if (seals < 0 || (seals & SEALS) != SEALS)
		return -EPERM;
	return file_read(fd, BUFFER_MAX / 2, contents);
}
