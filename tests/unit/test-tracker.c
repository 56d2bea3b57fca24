/*
 * The tracker's promise, against a simulated kernel: after each call, what the model says of each
 * process is right or is uncertain, and in the end it is certain again.
 */
#include "../simulated/kernel.h"
#include "order/order.h"
#include "track/tracker.h"
#include "unit.h"

#define HOLD_BACK (150 * MSEC)
#define SEEDS 40

/* The kernel's processes between two calls. */
struct truth {
	uint64_t time;
	struct sim_process processes[SIM_PIDS];
};

/* An answer that was wrong and looked certain. A gap that is told later can still cover it. */
struct suspect {
	uint64_t time;
	uint32_t pid;
	const char *fault;
};

static struct bench {
	uint64_t seed;
	struct sim_kernel kernel;
	bool stalls; /* A ring's records can come after their turn. */
	uint64_t stalled_until[SIM_CPUS], drained_at;

	struct source sources[PROBE_COUNT];
	struct attach attach;
	struct options options;
	struct order order;
	struct pool *pool;
	struct model model;
	struct tracker *tracker;
	atomic_size_t queued;

	ARRAY(struct truth) truths;
	size_t n_judged, n_certain, n_uncertain, n_gaps;
	ARRAY(struct suspect) suspects;
} bench;

static const char *compare_pages(const struct space *space, const struct sim_space *truth)
{
	uint64_t bytes = 0;

	for (size_t i = 0; i < SIM_PAGES; i++) {
		const struct mapping *mapping = space_find(space, sim_address(i));
		const struct sim_page *page = &truth->pages[i];

		if (!mapping != !page->mapped)
			return mapping ? "a page that is not there" : "a missing page";
		if (mapping &&
		    (mapping->perms != page->perms ||
		     (mapping->file ? mapping->file->id.inode : 0) != page->inode ||
		     mapping_offset_at(mapping, sim_address(i)) != page->offset * SIM_PAGE_SIZE))
			return "a wrong page";
		bytes += mapping ? SIM_PAGE_SIZE : 0;
	}
	return bytes == space_total_bytes(space) ? NULL : "pages out of range";
}

/* NULL if @process, which may be NULL, is right. */
static const char *find_fault(const struct process *process, const struct sim_process *truth)
{
	if (!truth->alive || !truth->enrolled)
		return process ? "a process that is gone, or an outsider" : NULL;
	if (!process)
		return "a missing process";
	/* One that was found while /proc could not be read has the time of that for its start. */
	if (process->start / SIM_TICK < truth->start / SIM_TICK ||
	    (process->start > truth->start && process->ppid))
		return "another holder of the pid";
	return compare_pages(&process->memory->space, &truth->space);
}

static void judge(const struct truth *truth)
{
	for (const struct sim_process *each = truth->processes; each < truth->processes + SIM_PIDS;
	     each++) {
		const struct process *process = model_process(&bench.model, each->pid);
		const char *fault = find_fault(process, each);

		if (process ? !model_is_certain(&bench.model, process)
			    : truth->time < bench.model.blind_until || bench.model.processes.n == 0)
			bench.n_uncertain++;
		else if (fault)
			array_push(&bench.suspects,
				   (struct suspect){ truth->time, each->pid, fault });
		else
			bench.n_certain += process != NULL;
	}
}

static int take_event(_unused_ void *context, const struct event *event)
{
	size_t n_left = 0;

	if (event->type != EVENT_GAP)
		return model_apply(&bench.model, event);

	for (size_t i = 0; i < bench.suspects.n; i++) {
		struct suspect suspect = bench.suspects.items[i];

		if (suspect.time < event->gap.since || (event->pid && event->pid != suspect.pid))
			bench.suspects.items[n_left++] = suspect;
	}
	bench.suspects.n = n_left;
	bench.n_gaps++;
	return model_apply(&bench.model, event);
}

static int judge_until(uint64_t time)
{
	for (; bench.n_judged < bench.truths.n; bench.n_judged++) {
		const struct truth *truth = &bench.truths.items[bench.n_judged];
		if (truth->time >= time)
			break;

		int r = tracker_reach(bench.tracker, truth->time);
		if (r < 0)
			return r;
		judge(truth);
	}
	if (bench.n_judged > bench.truths.n / 2) {
		bench.truths.n -= bench.n_judged;
		memmove(bench.truths.items, bench.truths.items + bench.n_judged,
			bench.truths.n * sizeof(struct truth));
		bench.n_judged = 0;
	}
	return tracker_reach(bench.tracker, time);
}

static int take_record(_unused_ void *context, struct record *record)
{
	return judge_until(record->time) ?: tracker_take(bench.tracker, record);
}

static void drain_ring(size_t cpu)
{
	struct sim_kernel *kernel = &bench.kernel;
	struct sim_ring *ring = &kernel->rings[cpu];

	if (ring->lost) {
		struct record gap = { .time = ring->full_since, .type = RECORD_GAP };

		gap.gap = (struct event_gap){ ring->full_since, kernel->now, ring->lost,
					      GAP_OVERFLOW };
		order_notice(&bench.order, &gap);
		ring->lost = ring->full_until = 0;
	}
	if (bench.stalls && random_below(&kernel->random, 200) == 0)
		bench.stalled_until[cpu] = kernel->now + 2 * HOLD_BACK;
	/* Within the hold-back, the rings are drained in any order. */
	if (kernel->now < bench.stalled_until[cpu] || ring->unread.size == 0)
		return;
	bench.stalled_until[cpu] = kernel->now + random_below(&kernel->random, HOLD_BACK / 2);

	struct chunk *chunk = malloc(sizeof(*chunk) + ring->unread.size);
	*chunk = (struct chunk){ .account = &bench.queued,
				 .ring = cpu,
				 .until = kernel->now,
				 .arrived_at = kernel->now,
				 .size = ring->unread.size };
	memcpy(chunk->words, ring->unread.data, chunk->size);
	ring->unread.size = 0;
	order_add(&bench.order, chunk);
}

/* As recorder/stream.c does. */
static void step_recorder(void)
{
	struct sim_kernel *kernel = &bench.kernel;

	for (size_t cpu = 0; cpu < SIM_CPUS; cpu++)
		drain_ring(cpu);
	for (size_t i = 0; i < kernel->lost_births.n; i++) {
		struct record birth = record_of_lost_birth(&kernel->lost_births.items[i]);

		order_notice(&bench.order, &birth);
	}
	kernel->lost_births.n = 0;
	bench.drained_at = kernel->now;

	int r = tracker_tend(bench.tracker)
		?: order_release(&bench.order, kernel->now - HOLD_BACK, take_record, NULL)
		?: judge_until(bench.order.reached);
	if (r < 0 && r != -EAGAIN)
		ck_abort_msg("seed %ju: %s", (uintmax_t)bench.seed, strerror(-r));
}

static void run(uint64_t duration, bool makes_calls)
{
	struct sim_kernel *kernel = &bench.kernel;

	for (uint64_t end = kernel->now + duration; kernel->now < end;) {
		struct truth truth;

		kernel->now += random_below(&kernel->random, 3 * MSEC);
		if (makes_calls)
			sim_make_call(kernel);
		truth.time = kernel->now += USEC;
		memcpy(truth.processes, kernel->processes, sizeof(truth.processes));
		array_push(&bench.truths, truth);
		sim_advance_readings(kernel);
		if (kernel->now > bench.drained_at + HOLD_BACK / 5)
			step_recorder();
	}
}

static void start(uint64_t seed)
{
	static uint32_t target = SIM_FIRST_PID;
	static const struct ring rings[SIM_CPUS];
	static const struct recording recording = { .unmaps = UNMAPS_TRACE };

	bench = (struct bench){
		.seed = seed,
		.attach.plan.hooks = HOOKS_TASKS | HOOKS_CHANGES,
		.options = { TARGET_PIDS, { &target, 1 } },
		.pool = pool_new(),
	};
	sim_kernel_init(&bench.kernel, seed);
	for (enum probe probe = 0; probe < PROBE_COUNT; probe++) {
		bench.sources[probe] =
			(struct source){ .id = SIM_SOURCE_ID(probe), .probe = probe };
		idmap_put(&bench.attach.sources, SIM_SOURCE_ID(probe), &bench.sources[probe]);
	}
	ck_assert_int_eq(order_init(&bench.order, rings, SIM_CPUS, &bench.attach.sources, 0), 0);
	model_apply(&bench.model,
		    &(struct event){ .type = EVENT_RECORDING, .recording = &recording });

	const struct tracker_setup setup = {
		.options = &bench.options,
		.attach = &bench.attach,
		.services = { &sim_service_calls, &bench.kernel },
		.layout = { .page_size = SIM_PAGE_SIZE, .stack_top = 1ULL << 47, .tick = SIM_TICK },
		.pool = bench.pool,
		.model = &bench.model,
		.sink = { take_event },
		.cgroup_fd = -1,
		.since = bench.kernel.now,
	};
	ck_assert(tracker_new(&setup, &bench.tracker) == 0 && tracker_start(bench.tracker) == 0);
}

/* Lets everything settle, and then demands the whole truth. */
static void finish(void)
{
	bench.kernel.faults = (struct sim_faults){ 0 };
	bench.stalls = false;
	run(6 * SECOND, false);

	for (size_t i = 0; i < bench.suspects.n; i++)
		ck_abort_msg("seed %ju: at %ju, process %u was certain with %s",
			     (uintmax_t)bench.seed, (uintmax_t)bench.suspects.items[i].time,
			     bench.suspects.items[i].pid, bench.suspects.items[i].fault);
	for (size_t i = 0; i < SIM_PIDS; i++) {
		const struct sim_process *truth = &bench.kernel.processes[i];
		const struct process *process = model_process(&bench.model, truth->pid);
		const char *fault = find_fault(process, truth);

		if (process && !model_is_certain(&bench.model, process))
			fault = "doubt";
		else if (process && (!process->cgroup ||
				     process->cgroup->bytes[1] != (char)('a' + truth->cgroup)))
			fault = "a wrong cgroup";
		ck_assert_msg(!fault, "seed %ju: process %u is left with %s", (uintmax_t)bench.seed,
			      truth->pid, fault);
	}
}

static void stop(void)
{
	tracker_free(bench.tracker);
	order_done(&bench.order);
	model_done(&bench.model);
	pool_release(bench.pool);
	idmap_done(&bench.attach.sources);
	sim_kernel_done(&bench.kernel);
	free(bench.truths.items);
	free(bench.suspects.items);
}

START_TEST(with_nothing_lost_every_answer_is_certain_and_right)
{
	start((uint64_t)_i);
	run(2 * SECOND, false);
	bench.n_uncertain = 0;
	run(15 * SECOND, true);
	finish();
	ck_assert_uint_eq(bench.n_gaps + bench.n_uncertain + tracker_size_mismatches(bench.tracker),
			  0);
}
END_TEST

START_TEST(an_answer_is_right_or_uncertain_and_becomes_certain_again)
{
	start((uint64_t)_i);
	bench.kernel.faults = (struct sim_faults){ .overflows = true, .failed_reads = true };
	bench.stalls = true;
	run(20 * SECOND, true);
	ck_assert(bench.n_gaps > 0 && bench.n_uncertain > 0 && bench.n_certain > 0);
	finish();
}
END_TEST

START_TEST(busy_processes_become_certain_without_holding_still)
{
	start((uint64_t)_i);
	bench.kernel.faults.overflows = true;
	run(8 * SECOND, true);
	bench.kernel.faults.overflows = false;
	run(3 * SECOND, true);
	bench.n_uncertain = 0;
	run(2 * SECOND, true);
	ck_assert_uint_eq(bench.n_uncertain, 0);
	finish();
}
END_TEST

START_TEST(a_withheld_record_shows_in_the_size)
{
	start((uint64_t)_i);
	run(2 * SECOND, false);
	bench.kernel.faults.withheld_munmaps = 1;
	while (bench.kernel.faults.withheld_munmaps)
		run(MSEC, true);
	run(2 * SECOND, true);
	ck_assert(tracker_size_mismatches(bench.tracker) > 0 && bench.n_gaps > 0);
	finish();
}
END_TEST

void add_tests(TCase *tests)
{
	/* For a longer search. */
	const char *asked = getenv("MMAPD_TEST_SEEDS");
	int seeds = asked ? atoi(asked) : SEEDS;

	tcase_add_checked_fixture(tests, NULL, stop);
	tcase_add_loop_test(tests, with_nothing_lost_every_answer_is_certain_and_right, 0,
			    seeds / 4);
	tcase_add_loop_test(tests, an_answer_is_right_or_uncertain_and_becomes_certain_again, 0,
			    seeds);
	tcase_add_loop_test(tests, busy_processes_become_certain_without_holding_still, 0,
			    seeds / 4);
	tcase_add_loop_test(tests, a_withheld_record_shows_in_the_size, 0, seeds / 4);
}
