#include "replay/filter.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/slice.h"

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
	text_unref(filter->pod.text);
	text_unref(filter->namespace_name.text);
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

static bool takes_text(struct filter_result *last, bool (*takes)(const char *, const struct text *),
		       const char *wanted, struct text *text)
{
	if (wanted && last->text != text) {
		text_assign(&last->text, text);
		last->taken = takes(wanted, text);
	}
	return !wanted || last->taken;
}

bool filter_takes(struct filter *filter, const struct model *model, const struct process *process)
{
	const struct selection *selection = filter->selection;
	bool taken = filter->pids.n == 0;

	for (size_t i = 0; i < filter->pids.n && !taken; i++)
		taken = item_takes(filter, &filter->pids.items[i], model, process);
	taken = taken &&
		takes_text(&filter->comm, selection_takes_comm, selection->comm, process->comm) &&
		takes_text(&filter->pod, selection_takes_name, selection->pod, process->pod.name) &&
		takes_text(&filter->namespace_name, selection_takes_name, selection->namespace_name,
			   process->pod.namespace_name);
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
