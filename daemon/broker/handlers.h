/*
 * Everything that is done with privilege. Each channel's thread calls handlers_answer().
 *
 * The recorder parses bytes that observed processes control, so its requests are not trusted: each
 * is checked here before anything is opened. The threads share struct handlers, which does not
 * change after handlers_init().
 */
#pragma once

#include "bpf/heap-probes.h"
#include "broker/protocol.h"

struct handlers {
	int proc_fd, cgroup_fd;
	bool uses_inits_cgroups;   /* A container's own mount shows only the container's. */
	int launcher;		   /* A socket, or the error that there is none. */
	const char *config_file;   /* Or NULL. */
	struct programs *programs; /* Or NULL. */
	struct heap_probes *heap;  /* Or NULL. */
	struct mmapd_error why_no_programs, why_no_heap;
};

/* An answer being put together. What does not fit into one packet is sent ahead. */
struct reply_builder {
	int socket;
	int fd; /* To be passed on, or -1. */
	size_t size;
	char data[REPLY_DATA_MAX];
};

/* Finds /proc, which it may mount for itself alone, and tries to load the BPF programs. */
int handlers_init(struct handlers *handlers, const struct broker_setup *setup,
		  struct mmapd_error *err);

/*
 * Answers the @size bytes that came as @request. It borrows the descriptors that came with them,
 * which are -1 where none did. Fails only if the channel does.
 */
int handlers_answer(struct handlers *handlers, const struct request *request, size_t size,
		    const int given_fds[PASSED_FDS_MAX], struct reply_builder *answer);
