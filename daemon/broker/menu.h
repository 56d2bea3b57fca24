/* Everything that is done with privilege. Each channel's thread calls menu_answer(). */
#pragma once

#include <stdatomic.h>

#include "broker/protocol.h"

struct menu {
	int proc_fd, cgroup_fd;
	int tracefs_fd; /* Or a negative errno. */
	/* One bit for each id whose format was asked for. Only those tracepoints can be opened. */
	atomic_uchar tracepoints[(UINT16_MAX + 1) / CHAR_BIT];
};

/* An answer being put together. What does not fit into one packet is sent ahead. */
struct answer {
	int socket;
	int fd; /* To be passed on, or -1. */
	size_t size;
	char data[REPLY_DATA_MAX];
};

/* Finds /proc and tracefs. It may mount them, for itself alone. It borrows @cgroup_fd. */
int menu_init(struct menu *menu, int cgroup_fd, struct mmapd_error *err);
void menu_done(struct menu *menu);

/* Answers the @size bytes that came as @request. Fails only if the channel does. */
int menu_answer(struct menu *menu, const struct request *request, size_t size,
		struct answer *answer);
