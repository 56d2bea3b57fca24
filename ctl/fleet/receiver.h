/*
 * A server that a log is shipped to, behind one interface for ClickHouse, Pyroscope and OTLP.
 *
 * The shipper adds chunks in the order of the log. A receiver may batch them, but all that was
 * added has arrived once flush() returns. It retries transient failures itself, so an error is
 * final.
 */
#pragma once

#include "answers/lifetimes.h"
#include "fleet/chunk.h"
#include "fleet/labels.h"

/* Who ships, and how. */
struct sender {
	const char *host; /* NULL for the name that the log has. */
	struct labels labels;
	bool once;
	uint64_t retries;
};

static inline const char *sender_host(const struct sender *sender,
				      const struct recording *recording)
{
	return sender->host ?: recording->host;
}

struct receiver;

/* For a receiver that keeps more than profiles. Each adds a row to the next batch. */
struct inventory_ops {
	/* The wall time up to which the server has heard from this host, or 0. */
	int (*last_heard)(struct receiver *to, const struct recording *recording, uint64_t *ret,
			  struct mmapd_error *err);
	void (*add_lifetime)(struct receiver *to, const struct recording *recording,
			     const struct lifetime *lifetime, uint64_t seen_at);
	void (*add_usage)(struct receiver *to, const struct model *model,
			  const struct process *process, uint64_t seen_at);
	void (*add_gap)(struct receiver *to, const struct recording *recording,
			const struct gap *gap, uint64_t id);
	void (*add_report)(struct receiver *to, const struct recording *recording, uint64_t until);
};

struct receiver_ops {
	/* Before each round. It zeroes @position if the server has lost what that covers. */
	int (*begin)(struct receiver *to, struct ship_position *position, struct mmapd_error *err);

	/* The stacks of @profile are in the order of their tags. Unless @settled, more may come. */
	int (*add_chunk)(struct receiver *to, const struct log_chunk *chunk,
			 struct profile *profile, bool settled, struct mmapd_error *err);

	/* Whether it is time for flush(), after which everything that was added has arrived. */
	bool (*is_full)(const struct receiver *to);
	int (*flush)(struct receiver *to, struct mmapd_error *err);

	/* After each round. It says what was left out; false if the server refused any. */
	bool (*end)(struct receiver *to);
	void (*free)(struct receiver *to);

	const struct inventory_ops *inventory; /* May be NULL. */

	/*
	 * For one that sums across chunks, and counts a repeat once; else NULL. The first chunk
	 * whose sums it still holds, or NULL; and how to add those to the batch as they are.
	 */
	const struct event_position *(*held_since)(const struct receiver *to);
	void (*let_go)(struct receiver *to);
};

struct receiver {
	const struct receiver_ops *ops;
	const struct sender *sender;
	uint64_t key;	  /* Tells it from other receivers. */
	uint64_t samples; /* Added so far. */
	bool by_site;	  /* As in the profiles that it wants. */
};

/* These say what is wrong, and return the exit status. They set *@ret even then, if they can. */
int receiver_clickhouse(const struct invocation *invocation, const struct sender *sender,
			struct receiver **ret);
int receiver_pyroscope(const struct invocation *invocation, const struct sender *sender,
		       struct receiver **ret);
int receiver_otlp(const struct invocation *invocation, const struct sender *sender,
		  struct receiver **ret);

static inline void receiver_free(struct receiver *to)
{
	to->ops->free(to);
}

DEFINE_CLEANUP(struct receiver *, receiver_free)
