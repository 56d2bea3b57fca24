#include "recorder/services.h"

#include "base/clock.h"

int live_services_init(struct live_services *services, struct broker *broker,
		       struct objects *objects, struct pod_names *pods, int wake_fd)
{
	*services = (struct live_services){
		.channel = broker_channel(broker, BROKER_EVENTS),
		.objects = objects,
		.pods = pods,
	};
	if (!pods)
		return -ENOMEM;
	return proc_readers_start(broker, wake_fd, &services->readers);
}

void live_services_done(struct live_services *services)
{
	proc_readers_free(take_ptr(&services->readers));
	pod_names_free(take_ptr(&services->pods));
}

static uint64_t now(_unused_ void *context)
{
	return clock_now();
}

static void start_snapshot(void *context, struct proc_snapshot *snapshot, bool urgent)
{
	proc_readers_ask(((struct live_services *)context)->readers, snapshot, urgent);
}

static struct proc_snapshot *collect_snapshots(void *context)
{
	return proc_readers_collect(((struct live_services *)context)->readers);
}

static int read_stat(void *context, uint32_t pid, struct task_stat *ret)
{
	return proc_read_stat(((struct live_services *)context)->channel, pid, pid, ret);
}

static int find_pod(void *context, const struct text *cgroup, enum pod_need need, struct pod *ret)
{
	return pod_names_find(((struct live_services *)context)->pods, cgroup, need, ret);
}

static int tend_pods(void *context)
{
	return pod_names_tend(((struct live_services *)context)->pods);
}

static int request_file(void *context, const struct mapped_file *mapped)
{
	return objects_request(((struct live_services *)context)->objects, mapped);
}

static void batch_files(void *context, bool begins)
{
	objects_batch(((struct live_services *)context)->objects, begins);
}

static enum identity_state identify_file(void *context, const struct file *file, uint64_t time,
					 uint64_t *ret_version)
{
	return objects_identify(((struct live_services *)context)->objects, file, time,
				ret_version);
}

static struct file *vdso(void *context)
{
	return objects_vdso(((struct live_services *)context)->objects);
}

static int take_ksymbol(void *context, const struct record_ksymbol *symbol)
{
	return objects_take_ksymbol(((struct live_services *)context)->objects, symbol);
}

static int expect_child(void *context, uint32_t parent_pid, uint32_t pid, uint64_t time)
{
	return heap_followers_expect_child(
		objects_heaps(((struct live_services *)context)->objects), parent_pid, pid, time);
}

static void take_probe_cost(void *context, uint32_t pid, const struct raw_probe_cost *cost)
{
	heap_followers_take_cost(objects_heaps(((struct live_services *)context)->objects), pid,
				 cost);
}

static int unwind_stack(void *context, const struct process *process, const struct raw_stack *raw,
			uint64_t time, bool may_wait, struct stack **ret)
{
	return objects_unwind(((struct live_services *)context)->objects, process, raw, time,
			      may_wait, ret);
}

static bool needs_reader(void *context, uint32_t pid)
{
	return runtimes_need_reader(objects_runtimes(((struct live_services *)context)->objects),
				    pid);
}

static int read_early(void *context, const struct process *process, const struct raw_stack *raw)
{
	struct objects *objects = ((struct live_services *)context)->objects;

	return runtimes_read_early(objects_runtimes(objects), objects_code_source(objects), process,
				   raw);
}

const struct service_calls live_service_calls = {
	.now = now,
	.start_snapshot = start_snapshot,
	.collect_snapshots = collect_snapshots,
	.read_stat = read_stat,
	.find_pod = find_pod,
	.tend_pods = tend_pods,
	.request_file = request_file,
	.batch_files = batch_files,
	.identify_file = identify_file,
	.vdso = vdso,
	.take_ksymbol = take_ksymbol,
	.expect_child = expect_child,
	.take_probe_cost = take_probe_cost,
	.unwind = unwind_stack,
	.needs_reader = needs_reader,
	.read_early = read_early,
};
