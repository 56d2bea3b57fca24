#include "snapshot/pod-names.h"

#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/hashset.h"
#include "snapshot/pod-logs.h"
#include "util/say.h"
#include "util/work-queue.h"

/* Ages of a lookup. A sandbox never gets its name, so each of them has to end. */
#define RETRY_PAUSE_MIN (25 * MSEC)
#define WORTH_WAITING (10 * SECOND)
#define WORTH_RETRYING MINUTE

/* A thread that has answered nothing for so long may be stuck. */
#define SILENCE_MAX (2 * SECOND)

/* Else a container that never gets a link would start again at each probe. */
#define RESTARTS_MAX 3

#define KEPT_UNUSED (10 * MINUTE)

struct lookup {
	struct work work;
	struct pod_ids ids;
	struct pod_strings found; /* This and @result are the thread's while it @is_queued. */
	int result;
	struct pod pod;
	uint64_t since, used_at, retry_at;
	unsigned restarts;
	bool is_queued, has_answer;
};

struct pod_names {
	struct broker *broker;
	struct pool *pool;
	const char *kubelet_root;
	int wake_fd;
	struct work_queue *queue; /* NULL on a host that has shown no pod. */
	struct hashset lookups;
	size_t n_queued;
	uint64_t silent_since, next_due;
	bool has_warned;
};

struct pod_names *pod_names_new(struct broker *broker, struct pool *pool, const char *kubelet_root,
				int wake_fd)
{
	struct pod_names *names = malloc(sizeof(*names));

	if (names)
		*names = (struct pod_names){ broker, pool, kubelet_root, wake_fd };
	return names;
}

static void lookup_free(struct lookup *lookup)
{
	pod_unref(&lookup->pod);
	free(lookup);
}

void pod_names_free(struct pod_names *names)
{
	struct lookup *lookup;

	if (!names)
		return;
	if (names->queue) {
		if (work_queue_close(names->queue))
			broker_cancel(names->broker);
		work_queue_join(names->queue, 0);
		work_queue_free(names->queue);
	}
	HASHSET_FOREACH(&names->lookups, lookup)
		lookup_free(lookup);
	hashset_done(&names->lookups);
	free(names);
}

static void look_up(void *context, struct work *work, _unused_ unsigned thread)
{
	const struct pod_names *names = context;
	struct lookup *lookup = (struct lookup *)work;

	lookup->found = (struct pod_strings){ 0 };
	lookup->result = pod_logs_read(broker_channel(names->broker, BROKER_PODS), &lookup->ids,
				       &lookup->found);
}

static void wake_main_thread(void *context, _unused_ const struct work *work, bool is_last)
{
	if (is_last)
		eventfd_write(((const struct pod_names *)context)->wake_fd, 1);
}

static int submit(struct pod_names *names, struct lookup *lookup)
{
	const struct work_queue_setup setup = {
		.name = "mmapd-pods",
		.threads = 1,
		.threads_per_lane = 1,
		.run = look_up,
		.on_done = wake_main_thread,
		.context = names,
	};

	int r = names->queue ? 0 : work_queue_new(&setup, &names->queue);
	if (r < 0)
		return -ENOMEM; /* To the tracker, -EAGAIN would mean to wait. */
	lookup->is_queued = true;
	if (names->n_queued++ == 0)
		names->silent_since = clock_now();
	return work_queue_submit(names->queue, &lookup->work, (struct lane_id){ 0 },
				 !lookup->has_answer);
}

static bool has_ids(const void *lookup, const void *ids)
{
	return memcmp(&((const struct lookup *)lookup)->ids, ids, sizeof(struct pod_ids)) == 0;
}

static uint64_t hash_ids(const struct pod_ids *ids)
{
	return hash_bytes(ids, sizeof(*ids), 0);
}

static bool lacks_names(const struct lookup *lookup)
{
	return !lookup->pod.name || (lookup->ids.container[0] && !lookup->pod.container);
}

int pod_names_find(struct pod_names *names, const struct text *cgroup, enum pod_need need,
		   struct pod *ret)
{
	struct pod_cgroup claimed;
	struct pod_ids ids = { 0 };

	*ret = (struct pod){ 0 };
	if (!cgroup_pod(cgroup, &claimed) || !cgroup_is_kubelets(claimed.root, names->kubelet_root))
		return POD_SETTLED;
	memcpy(ids.uid, claimed.uid, strlen(claimed.uid));
	if (claimed.container.size)
		memcpy(ids.container, claimed.container.bytes, claimed.container.size);

	struct lookup *lookup = hashset_find(&names->lookups, hash_ids(&ids), has_ids, &ids);
	uint64_t now = clock_now();
	if (!lookup && need == POD_PEEK)
		return POD_SETTLED;
	if (!lookup) {
		lookup = malloc(sizeof(*lookup));
		if (!lookup || hashset_add(&names->lookups, hash_ids(&ids), lookup) < 0) {
			free(lookup);
			return -ENOMEM;
		}
		*lookup = (struct lookup){ .ids = ids, .since = now };
		if (submit(names, lookup) < 0)
			return -ENOMEM;
	}
	if (need != POD_PEEK)
		lookup->used_at = now;
	if (need == POD_HURRY && lookup->restarts < RESTARTS_MAX) {
		lookup->restarts++;
		lookup->since = lookup->retry_at = names->next_due = now;
	}
	*ret = lookup->pod;
	if (now > lookup->since + WORTH_WAITING || !lacks_names(lookup))
		return POD_SETTLED;
	return lookup->has_answer || now > names->silent_since + SILENCE_MAX ? POD_UNLINKED
									     : POD_PENDING;
}

static struct text *text_or_none(struct pool *pool, const char *string)
{
	return *string ? pool_text(pool, string, strlen(string)) : NULL;
}

/* Returns 1 if it has news. */
static int take_answer(struct pod_names *names, struct lookup *lookup, uint64_t now)
{
	const struct pod_strings *found = &lookup->found;
	_cleanup_(pod_unref) struct pod pod = { text_or_none(names->pool, found->namespace_name),
						text_or_none(names->pool, found->name),
						text_or_none(names->pool, found->container) };

	lookup->is_queued = false;
	names->n_queued--;
	names->silent_since = now;
	lookup->has_answer = true;
	lookup->retry_at = now + MAX(RETRY_PAUSE_MIN, (now - lookup->since) / 3);
	names->next_due = MIN(names->next_due, lookup->retry_at);
	if (lookup->result < 0 && !names->has_warned) {
		say_warning("pods may have no names: cannot list /var/log/pods: %s; in a "
			    "container, mount that and /var/log/containers from the node",
			    strerror(-lookup->result));
		names->has_warned = true;
	}
	if (!found->name[0] || pod_equals(&pod, &lookup->pod))
		return 0;
	if (!pod.namespace_name || !pod.name || (found->container[0] && !pod.container))
		return -ENOMEM;
	pod_assign(&lookup->pod, &pod);
	return 1;
}

static int retry_and_forget(struct pod_names *names, uint64_t now)
{
	struct lookup *lookup, *unused = NULL;

	names->next_due = now + KEPT_UNUSED;
	HASHSET_FOREACH(&names->lookups, lookup) {
		if (lookup->is_queued)
			continue;
		if (now > lookup->used_at + KEPT_UNUSED) {
			lookup->work.next = (struct work *)unused;
			unused = lookup;
		} else if (lacks_names(lookup) &&
			   lookup->retry_at < lookup->since + WORTH_RETRYING) {
			if (lookup->retry_at > now)
				names->next_due = MIN(names->next_due, lookup->retry_at);
			else if (submit(names, lookup) < 0)
				return -ENOMEM;
		}
	}
	while ((lookup = unused)) {
		unused = (struct lookup *)lookup->work.next;
		hashset_remove(&names->lookups, hash_ids(&lookup->ids), lookup);
		lookup_free(lookup);
	}
	return 0;
}

int pod_names_tend(struct pod_names *names)
{
	if (!names->queue)
		return 0;

	uint64_t now = clock_now();
	bool has_news = false;

	for (struct work *work = work_queue_collect(names->queue); work; work = work->next) {
		int r = take_answer(names, (struct lookup *)work, now);
		if (r < 0)
			return r;
		has_news |= r;
	}
	return now >= names->next_due && retry_and_forget(names, now) < 0 ? -ENOMEM : has_news;
}
