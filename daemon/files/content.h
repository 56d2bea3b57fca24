/*
 * For workers: opening a mapped file, and telling one content from another cheaply.
 *
 * By now the process may be gone, and the path may lead elsewhere. So several ways are tried in
 * turn: a descriptor that was kept, the mapping in /proc, and the path below several roots. What
 * the last two yield counts only if it is the inode that was mapped. A version is a hash of the
 * file's metadata and of both its ends, and is never 0 for an ELF file.
 */
#pragma once

#include "files/workers.h"
#include "model/model.h"
#include "symbols/elf-file.h"

/* A mapping through which a file may be reached. */
struct mapping_ref {
	uint64_t start, end, time;
	uint64_t generation, exited_at; /* As in struct mapped_file. */
	uint32_t pid, tid;		/* 0 if there is none. */
};

/*
 * Tasks that have a file of some device mapped, or 0: a container's lasting processes lend their
 * root to the short-lived. Any thread may use them.
 */
struct device_users {
	_Atomic uint32_t oldest; /* By the model, which lags behind. */
	_Atomic uint32_t latest; /* The last that a worker found alive. */
};

/* The ways to a file. A worker reads only the path and id of @file, which never change. */
struct file_locator {
	struct file *file;
	struct handle *handle; /* May be NULL. */
	struct mapping_ref mapping;
	struct device_users *users;
};

/* The leader, unless it has ended: /proc then shows nothing of the process under its id. */
static inline uint32_t process_living_thread(const struct process *process)
{
	size_t position = 0;
	const struct thread *thread = idmap_get(&process->threads, process->pid);

	if (!thread)
		thread = idmap_next(&process->threads, &position);
	return thread->tid;
}

void file_locator_done(struct file_locator *locator);

static inline uint64_t file_device(const struct file *file)
{
	return (uint64_t)file->id.major << 32 | file->id.minor;
}

/* An open file. It starts zeroed. */
struct content {
	int fd;
	bool owns_fd;
	bool is_live;	/* Reached through the locator's mapping, which still exists. */
	bool shares_id; /* On its file system, other files can have the same device and inode. */
	bool is_hosts_copy; /* It is such a one, and was found by its path in the broker's root. */
	uint64_t version;   /* 0 if it is no ELF file. */
	uint64_t size, modified_at, changed_at, born_at; /* Wall times: mtime, ctime and btime. */
	struct elf_file elf;
};

void content_done(struct content *content);

/* Takes over @fd. @inode goes into the version. */
int content_adopt(int fd, uint64_t inode, struct content *ret);

/*
 * Opens the inode that was mapped; if the file has a version, only while it has that content.
 * -ESTALE: it is gone, or out of reach.
 */
int content_open(const struct worker *worker, const struct file_locator *locator,
		 struct content *ret);

/* Whether the path of @file leads to that inode from the broker's root. */
bool content_is_in_host_root(const struct worker *worker, const struct file *file);

/* Whether nothing has been written to it since it was opened. */
bool content_is_unchanged(const struct content *content);

/* The ctime of an open file, or 0. */
uint64_t handle_changed_at(const struct handle *handle);

int content_hash(const struct worker *worker, const struct content *content,
		 uint8_t hash[CONTENT_HASH_SIZE]);

/* How far a file's time stamps can lag behind the clock. */
uint64_t time_stamp_lag(uint64_t stamp);

/* When its time stamps say that it was last written, by the clock of events. */
uint64_t content_written_at(const struct content *content);
