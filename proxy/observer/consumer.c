#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <linux/bpf.h>

#include "proxy/observer/consumer.h"

int
consumer_map(struct consumer *consumer, int fd, size_t size)
{
	const size_t page = (size_t)getpagesize();

	if (size < page || (size & (size - 1)) != 0)
		return -EINVAL;
	void *ours = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ours == MAP_FAILED)
		return -errno;
	const void *theirs = mmap(NULL, page + 2 * size, PROT_READ, MAP_SHARED, fd, (off_t)page);

	if (theirs == MAP_FAILED) {
		const int error = -errno;

		munmap(ours, page);
		return error;
	}
	*consumer = (struct consumer){ ours, theirs, (const char *)theirs + page, size };
	return 0;
}

void
consumer_unmap(struct consumer *consumer)
{
	const size_t page = (size_t)getpagesize();

	munmap(consumer->taken, page);
	munmap((void *)consumer->produced, page + 2 * consumer->size);
	*consumer = (struct consumer){ 0 };
}

/* A copy counts only if no other reader has moved on meanwhile: the kernel may have reused it. */
int32_t
consumer_take(const struct consumer *consumer, char *bytes, size_t room)
{
	for (;;) {
		uint64_t at = __atomic_load_n(consumer->taken, __ATOMIC_ACQUIRE);

		if (at >= __atomic_load_n(consumer->produced, __ATOMIC_ACQUIRE))
			return -EAGAIN;
		const char *record = consumer->data + (at & (consumer->size - 1));
		const uint32_t head = __atomic_load_n((const uint32_t *)record, __ATOMIC_ACQUIRE);
		const uint32_t length = head & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT;

		if ((head & (uint32_t)BPF_RINGBUF_BUSY_BIT) != 0)
			return -EAGAIN;
		const bool fits = length <= room && length + BPF_RINGBUF_HDR_SZ <= consumer->size;
		const uint64_t next = at + ((uint64_t)length + BPF_RINGBUF_HDR_SZ + 7) / 8 * 8;

		if (fits && head == length)
			memcpy(bytes, record + BPF_RINGBUF_HDR_SZ, length);
		if (__atomic_compare_exchange_n(
		        consumer->taken, &at, next, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST) &&
		    head == length)
			return fits ? (int32_t)length : -EMSGSIZE;
	}
}
