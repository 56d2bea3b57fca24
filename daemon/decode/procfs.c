#include "decode/procfs.h"

#include "base/clock.h"

/* From the kernel's sched.h. */
#define TASK_FLAG_EXITING 0x4
#define TASK_FLAG_KERNEL_THREAD 0x200000

/* As numbered in proc(5). */
enum {
	STAT_PPID = 4,
	STAT_FLAGS = 9,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_START_TIME = 22,
	STAT_VIRTUAL_SIZE = 23,
	STAT_START_CODE = 26,
};

static bool take_if(struct cursor *text, const char *prefix)
{
	size_t size = strlen(prefix);

	return cursor_left(text) >= size && memcmp(text->at, prefix, size) == 0 &&
	       cursor_take(text, size);
}

static void skip_blanks(struct cursor *text)
{
	while (text->at < text->end && (*text->at == ' ' || *text->at == '\t' || *text->at == '\n'))
		text->at++;
}

static void expect(struct cursor *text, char byte)
{
	if (cursor_byte(text) != (uint8_t)byte)
		cursor_fail(text);
}

/* Takes what precedes @separator, and drops that; or takes everything. */
static struct cursor take_until(struct cursor *text, char separator)
{
	size_t left = cursor_left(text);
	const uint8_t *found = left ? memchr(text->at, separator, left) : NULL;
	struct cursor part = { .at = text->at, .end = found ? found : text->end };

	text->at = found ? found + 1 : text->end;
	return part;
}

uint64_t procfs_number(struct cursor *text, unsigned base)
{
	skip_blanks(text);

	const uint8_t *first = text->at;
	uint64_t value = 0;
	for (; text->at < text->end; text->at++) {
		unsigned digit = *text->at >= 'a' ? *text->at - 'a' + 10U : *text->at - 0U - '0';

		if (digit >= base || (*text->at < 'a' && digit > 9))
			break;
		value = value * base + digit;
	}
	if (text->at == first)
		cursor_fail(text);
	return value;
}

/* The kernel escapes a line break, and not the backslash, so this is a guess: see proc-snapshot.c.
 */
static int restore_line_breaks(struct cursor name, struct buffer *scratch, struct region *region)
{
	scratch->size = 0;
	while (cursor_left(&name))
		buffer_put_byte(scratch, take_if(&name, "\\012") ? '\n' : cursor_byte(&name));
	region->name = (const char *)scratch->data;
	region->name_size = (uint32_t)scratch->size;
	return scratch->failed ? -ENOMEM : 1;
}

int maps_next(struct cursor *text, struct buffer *scratch, struct region *ret)
{
	if (cursor_left(text) == 0)
		return 0;

	struct cursor line = take_until(text, '\n');
	ret->start = procfs_number(&line, 16);
	expect(&line, '-');
	ret->end = procfs_number(&line, 16);
	expect(&line, ' ');
	ret->perms = cursor_byte(&line) == 'r' ? PERM_READ : 0;
	ret->perms |= cursor_byte(&line) == 'w' ? PERM_WRITE : 0;
	ret->perms |= cursor_byte(&line) == 'x' ? PERM_EXEC : 0;
	ret->perms |= cursor_byte(&line) == 's' ? PERM_SHARED : 0;
	ret->offset = procfs_number(&line, 16);
	ret->major = (uint32_t)procfs_number(&line, 16);
	expect(&line, ':');
	ret->minor = (uint32_t)procfs_number(&line, 16);
	ret->inode = procfs_number(&line, 10);
	if (line.failed || ret->end <= ret->start)
		return -EBADMSG;

	skip_blanks(&line);
	line.end = line.at + MIN(cursor_left(&line), TEXT_SIZE_MAX);
	ret->name = (const char *)line.at;
	ret->name_size = (uint32_t)cursor_left(&line);
	if (memchr(ret->name, '\\', ret->name_size))
		return restore_line_breaks(line, scratch, ret);
	return 1;
}

int stat_parse(const void *text, size_t size, struct task_stat *ret)
{
	/* The name can hold anything, so it ends at the last parenthesis. */
	const char *open = size ? memchr(text, '(', size) : NULL;
	const char *close = size ? memrchr(text, ')', size) : NULL;
	if (!open || !close || close < open)
		return -EBADMSG;

	struct cursor rest = cursor_over(close, size - (size_t)(close - (const char *)text));
	uint64_t fields[STAT_START_CODE + 1];
	take_until(&rest, ' ');
	uint8_t state = cursor_byte(&rest);
	expect(&rest, ' ');
	for (int i = STAT_PPID; i <= STAT_START_CODE; i++) {
		struct cursor field = take_until(&rest, ' ');

		if (cursor_left(&field) == 0)
			return -EBADMSG;
		fields[i] = procfs_number(&field, 10); /* Those that can be negative are unused. */
	}
	uint64_t tick = SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
	*ret = (struct task_stat){
		.ppid = (uint32_t)fields[STAT_PPID],
		.start = fields[STAT_START_TIME] * tick,
		.user_time = fields[STAT_USER_TIME] * tick,
		.system_time = fields[STAT_SYSTEM_TIME] * tick,
		.state = (char)state,
		.dead = state == 'Z' || state == 'X',
		.exiting = fields[STAT_FLAGS] & TASK_FLAG_EXITING,
		.kernel_thread = fields[STAT_FLAGS] & TASK_FLAG_KERNEL_THREAD,
		.loaded = fields[STAT_VIRTUAL_SIZE] && fields[STAT_START_CODE],
	};
	memcpy(ret->comm, open + 1, MIN((size_t)(close - open - 1), sizeof(ret->comm) - 1));
	return 0;
}

uint32_t status_inner_pid(const void *text, size_t size)
{
	for (struct cursor rest = cursor_over(text, size); cursor_left(&rest);) {
		struct cursor line = take_until(&rest, '\n');
		uint32_t inner = 0;

		if (!take_if(&line, "NStgid:"))
			continue;
		procfs_number(&line, 10);
		while (cursor_left(&line))
			inner = (uint32_t)procfs_number(&line, 10);
		return inner;
	}
	return 0;
}

struct cursor cgroup_file_path(const void *text, size_t size)
{
	struct cursor path = { 0 };

	for (struct cursor rest = cursor_over(text, size); cursor_left(&rest);) {
		struct cursor line = take_until(&rest, '\n');

		take_until(&line, ':');
		if (take_if(&line, ":") ? cursor_left(&line) > 1 || !cursor_left(&path)
					: take_if(&line, "name=systemd:"))
			path = line;
	}
	return path;
}

static bool lists_memory(struct cursor controllers)
{
	while (cursor_left(&controllers)) {
		struct cursor name = take_until(&controllers, ',');

		if (take_if(&name, "memory") && cursor_left(&name) == 0)
			return true;
	}
	return false;
}

struct cursor cgroup_file_memory_path(const void *text, size_t size, bool *ret_is_v1)
{
	struct cursor path = { 0 };

	*ret_is_v1 = false;
	for (struct cursor rest = cursor_over(text, size); cursor_left(&rest) && !*ret_is_v1;) {
		struct cursor line = take_until(&rest, '\n');

		take_until(&line, ':');
		struct cursor controllers = take_until(&line, ':');
		*ret_is_v1 = lists_memory(controllers);
		if (*ret_is_v1 || cursor_left(&controllers) == 0)
			path = line;
	}
	return path;
}

uint64_t labelled_number(const void *text, size_t size, const char *label)
{
	for (struct cursor rest = cursor_over(text, size); cursor_left(&rest);) {
		struct cursor line = take_until(&rest, '\n');

		if (take_if(&line, label))
			return procfs_number(&line, 10);
	}
	return 0;
}

struct event_usage status_usage(const void *text, size_t size)
{
	return (struct event_usage){
		.resident_bytes = labelled_number(text, size, "VmRSS:") * KIB,
		.file_bytes = labelled_number(text, size, "RssFile:") * KIB,
		.shared_bytes = labelled_number(text, size, "RssShmem:") * KIB,
		.swap_bytes = labelled_number(text, size, "VmSwap:") * KIB,
		.peak_bytes = labelled_number(text, size, "VmHWM:") * KIB,
	};
}
