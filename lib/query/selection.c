#include "query/selection.h"

#include <ctype.h>
#include <endian.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "query/cgroup.h"
#include "query/filter.h"

#define COMM_SIZE_MAX 15 /* The kernel cuts longer names. */
#define PID_SEPARATORS ", \t\r\n"

static uint64_t boot_prefix(const struct model *model)
{
	uint64_t prefix;

	memcpy(&prefix, model->recording.boot, sizeof(prefix));
	return be64toh(prefix);
}

struct process_id process_id_text(const struct pid_item *item)
{
	struct process_id id;

	snprintf(id.text, sizeof(id.text), "%016" PRIx64 "-%" PRIu32 "-%" PRIx64, item->boot,
		 item->number, item->start);
	return id;
}

struct process_id process_id_of(const struct model *model, const struct process *process)
{
	return process_id_text(&(struct pid_item){
		.boot = boot_prefix(model), .number = process->pid, .start = process->start });
}

/* Reads a number that ends at a dash or at @end, and steps past that dash. */
static bool read_field(const char **at, const char *end, int base, uint64_t *ret)
{
	char *after;

	if (*at >= end || !isxdigit((uint8_t) * *at))
		return false;
	errno = 0;
	*ret = strtoull(*at, &after, base);
	if (errno || after == *at || (after != end && (*after != '-' || after + 1 == end)))
		return false;
	*at = after == end ? end : after + 1;
	return true;
}

static bool parse_pid_item(struct slice word, struct pid_item *item)
{
	const char *at = word.bytes, *end = at + word.size;
	uint64_t number;

	*item = (struct pid_item){ .is_id = memchr(at, '-', word.size) != NULL };
	if (item->is_id && (strcspn(at, "-") != 16 || !read_field(&at, end, 16, &item->boot)))
		return false;
	if (!read_field(&at, end, 10, &number) || number == 0 || number > INT_MAX)
		return false;
	item->number = (uint32_t)number;
	return (!item->is_id || read_field(&at, end, 16, &item->start)) && at == end;
}

static int add_pids(struct filter *filter, const char *list, struct mmapd_error *err)
{
	for (const char *at = list; *(at += strspn(at, PID_SEPARATORS));) {
		struct slice word = { at, strcspn(at, PID_SEPARATORS) };
		struct pid_item item;

		if (!parse_pid_item(word, &item))
			return error_set(err, EINVAL,
					 "'%.*s' is not a pid, a tid or a process id; "
					 "'mmapctl ps --comm NAME' finds a process by its name",
					 (int)MIN(word.size, 100), word.bytes);
		if (array_push(&filter->pids, item) < 0)
			return error_no_memory(err);
		at += word.size;
	}
	return filter->pids.n ? 0 : error_set(err, EINVAL, "the PID is empty");
}

int selection_check_pids(const char *list, struct mmapd_error *err)
{
	_cleanup_(filter_done) struct filter filter = { 0 };
	int r = add_pids(&filter, list, err);

	return r < 0 ? r : (int)MIN(filter.pids.n, INT_MAX);
}

bool selection_is_backwards(const struct selection *selection)
{
	const struct log_time *since = &selection->exact_since, *until = &selection->exact_until;

	if (since->monotonic && until->monotonic &&
	    memcmp(since->boot, until->boot, BOOT_ID_SIZE) == 0)
		return since->monotonic > until->monotonic;
	return selection->until && selection->since > selection->until;
}

/* Names hold brackets and backslashes too, so the very name always matches. */
static bool name_matches(const char *filter, const char *name)
{
	return strcmp(filter, name) == 0 || fnmatch(filter, name, FNM_NOESCAPE) == 0;
}

bool selection_takes_comm(const char *filter, const struct text *comm)
{
	if (!comm)
		return false;
	return name_matches(filter, comm->bytes) ||
	       (comm->size == COMM_SIZE_MAX && strncmp(filter, comm->bytes, COMM_SIZE_MAX) == 0);
}

static bool unit_matches(struct slice unit, const void *filter)
{
	char name[NAME_MAX + 1];

	snprintf(name, sizeof(name), "%.*s", (int)unit.size, unit.bytes);
	char *suffix = strrchr(name, '.');
	if (!suffix)
		return false;
	/* A pattern such as user* is not meant to take in all of user.slice. */
	if (strcmp(suffix, ".slice") == 0 && !strstr(filter, ".slice"))
		return false;
	if (name_matches(filter, name))
		return true;
	if (strcmp(suffix, ".service") != 0)
		return false;
	*suffix = 0;
	return name_matches(filter, name);
}

bool selection_takes_unit(const char *filter, const struct text *cgroup)
{
	struct slice unit = cgroup_unit(cgroup);

	return (unit.size > 0 && unit_matches(unit, filter)) ||
	       cgroup_any_component(cgroup, unit_matches, filter);
}

static const char *skip_prefix(const char *text, const char *prefix)
{
	size_t size = strlen(prefix);

	return strncmp(text, prefix, size) == 0 && (!text[size] || text[size] == '/') ? text + size
										      : text;
}

bool selection_takes_cgroup(const char *filter, const struct text *cgroup)
{
	if (!cgroup)
		return false;

	/* As /proc/PID/cgroup has it, or as a directory. */
	filter = skip_prefix(skip_prefix(skip_prefix(filter, "0::"), "/sys/fs/cgroup/unified"),
			     "/sys/fs/cgroup");
	for (const char *path = cgroup->bytes; *(filter += strspn(filter, "/"));) {
		size_t size = strcspn(filter, "/");

		path += strspn(path, "/");
		if (strcspn(path, "/") != size || memcmp(path, filter, size) != 0)
			return false;
		filter += size;
		path += size;
	}
	return true;
}

bool selection_takes_container(const char *filter, const struct text *cgroup)
{
	struct slice container = cgroup_container(cgroup);
	const char *scheme_end = strstr(filter, "://"); /* Kubernetes shows containerd://ID. */

	if (scheme_end)
		filter = scheme_end + strlen("://");
	size_t size = strlen(filter);
	if (size == 0 || size > container.size)
		return false;
	if (container.size == CONTAINER_ID_SIZE)
		return strncasecmp(filter, container.bytes, size) == 0;
	return size == container.size && memcmp(filter, container.bytes, size) == 0;
}

int filter_init(struct filter *filter, const struct selection *selection, struct mmapd_error *err)
{
	*filter = (struct filter){ .selection = selection };
	return selection->pid ? add_pids(filter, selection->pid, err) : 0;
}

void filter_done(struct filter *filter)
{
	free(filter->pids.items);
	text_unref(filter->comm.text);
	text_unref(filter->cgroup.text);
	*filter = (struct filter){ 0 };
}

static bool item_takes(const struct filter *filter, const struct pid_item *item,
		       const struct model *model, const struct process *process)
{
	if (item->is_id)
		return item->number == process->pid && item->start == process->start &&
		       item->boot == boot_prefix(model);
	if (filter->selection->container && process->inner_pid)
		return item->number == process->inner_pid;
	return item->number == process->pid || idmap_get(&process->threads, item->number);
}

static bool takes_cgroup(const struct selection *selection, const struct text *cgroup)
{
	return (!selection->unit || selection_takes_unit(selection->unit, cgroup)) &&
	       (!selection->cgroup || selection_takes_cgroup(selection->cgroup, cgroup)) &&
	       (!selection->container || selection_takes_container(selection->container, cgroup));
}

bool filter_takes(struct filter *filter, const struct model *model, const struct process *process)
{
	const struct selection *selection = filter->selection;
	bool taken = filter->pids.n == 0;

	for (size_t i = 0; i < filter->pids.n && !taken; i++)
		taken = item_takes(filter, &filter->pids.items[i], model, process);
	if (taken && selection->comm) {
		if (filter->comm.text != process->comm) {
			text_assign(&filter->comm.text, process->comm);
			filter->comm.taken = selection_takes_comm(selection->comm, process->comm);
		}
		taken = filter->comm.taken;
	}
	if (taken && (selection->unit || selection->cgroup || selection->container)) {
		if (filter->cgroup.text != process->cgroup) {
			text_assign(&filter->cgroup.text, process->cgroup);
			filter->cgroup.taken = takes_cgroup(selection, process->cgroup);
		}
		taken = filter->cgroup.taken;
	}
	return taken;
}

bool filter_may_take(const struct filter *filter, uint32_t pid)
{
	for (size_t i = 0; i < filter->pids.n; i++)
		if (filter->pids.items[i].number == pid)
			return true;
	return filter->pids.n == 0;
}
