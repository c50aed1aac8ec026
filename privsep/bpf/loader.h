/*
 * What the two halves of the loader share: the ring, the count of losses, and libbpf. The halves
 * are hooks.h, for opens and execs, and wire.h. nova-bpf uses both, and a guest's init the first.
 *
 * A function returns 0 or a descriptor, or a negative errno with the cause in loader->fault.
 */
#ifndef PRIVSEP_BPF_LOADER_H
#define PRIVSEP_BPF_LOADER_H

#include "privsep/bpf_requests.h"
#include "privsep/runtime.h"

struct bpf_object;

struct loader {
	/* The working folder is the node's, in a bpffs. Otherwise all ends with the process. */
	bool pinned;
	int ring, losses; /* maps, as bpfprog/tell.h declares them */
	uint32_t ring_id, ring_size;
	char fault[BPF_FAULT_SIZE];
};

/* Defines NAME_object(), which gives bpfprog/NAME.c as clang compiled it. */
#define LOADER_EMBED(name) \
	__asm__(".pushsection .rodata.bpf_" #name ", \"a\"\n.balign 8\n" #name "_first:\n" \
	        ".incbin \"" #name ".bpf.o\"\n" #name "_last:\n.popsection\n"); \
	extern const char name##_first[] __attribute__((visibility("hidden"))); \
	extern const char name##_last[] __attribute__((visibility("hidden"))); \
	static struct slice name##_object(void) \
	{ \
		return (struct slice){ name##_first, \
			(uintptr_t)name##_last - (uintptr_t)name##_first }; \
	}

/* Takes up the pinned maps, or makes them unless the size is 0. It is a power of two, in bytes. */
int loader_open(struct loader *loader, bool pinned, uint32_t ring_size);
void loader_close(struct loader *loader);
/* Notes the cause, followed by the errno's own words, and returns the error. */
int loader_fail(struct loader *loader, int error, const char *format, ...) PRINTF_LIKE(3, 4);

/* Opens an object for bpf_object__load(), with "ring" and "losses" shared. The caller closes it. */
int loader_open_object(struct loader *loader, struct slice bytes, struct bpf_object **object);
/* Tells one build of an object from another. */
uint64_t loader_stamp(struct slice bytes);
/* Pins a map, program or link, at once in place of any other. No name in a bpffs may have a dot. */
int loader_pin(struct loader *loader, int fd, const char *path);
/* Removes a pin, or a folder of them. It need not be there. */
int loader_unpin(struct loader *loader, const char *path);

#endif
