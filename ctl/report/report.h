/*
 * What a report shows, as plain data, and the page that is made of it. It is filled from a log or
 * from a database; the page leaves out the views for which there is nothing.
 *
 * A report starts as REPORT_INIT(). Its strings are any bytes, must outlive it, and may be NULL;
 * report_keep() makes such a string. Times are wall times.
 */
#pragma once

#include "answers/growth.h"
#include "answers/outlook.h"
#include "base/clock.h"

/* The page stays below this size, by merging stacks and slices of time, and says where it did. */
#define REPORT_SIZE_MAX 9000000

/* What the caller has to keep to, for that to hold. */
#define REPORT_SLICES_MAX 1000
#define REPORT_ENTITIES_MAX 2000
#define REPORT_POINTS_MAX 40000
#define REPORT_BOXES_MAX 56000
#define REPORT_HOLDINGS_MAX 80000

/* The first entity is the whole. The others are its parts: processes, groups of them, or hosts. */
#define REPORT_EVERYTHING 0

struct report_entity {
	const char *name;      /* "All hosts", "nginx", "web-17" */
	const char *detail;    /* "pid 812, nginx.service" */
	const char *id;	       /* Names it in a link: a process id, or else its name. */
	uint64_t since, until; /* 0 for the report's own. */
	bool is_group;
	uint64_t runs[2]; /* How many samples one stands for, here and in the baseline; or 0. */

	/* Of a single process. */
	uint32_t pid;
	uint64_t started;   /* Also if that was before the report. */
	const char *parent; /* "make (810)" */
};

/* A process that only counts in a group. */
struct report_member {
	uint32_t pid, entity;
};

enum resident_kind {
	RESIDENT_UNKNOWN,
	RESIDENT_FILE,
	RESIDENT_SHARED,
	RESIDENT_ANONYMOUS,
	RESIDENT_KIND_COUNT,
};

/* An entity's memory, from this slice until its next point or its end. The whole has its own. */
struct report_point {
	uint32_t entity, slice;
	uint64_t bytes[KIND_COUNT];
	uint64_t resident[RESIDENT_KIND_COUNT];
	uint64_t swap_bytes, mappings;
	uint64_t high_water; /* A resident size that was reached between two readings, or 0. */
	struct event_limits limits; /* Of a single process. */
};

/* A process whose resident memory grows, as `usage` has it. */
struct report_trend {
	uint32_t entity;
	double rate;
	uint64_t span, resident_bytes;
	struct limit_outlook limit;
};

/* A row of `why`. */
struct report_death {
	uint32_t entity, pid;
	uint64_t time;
	const char *id, *name, *cause, *signal, *summary;
	const char *culprit; /* The function that crashed. */
	const char *account; /* Lines. */
	bool certain;
};

/* What `growth` makes of a site's mappings. */
struct site_role {
	enum allocator_pool pool;
	enum growth_hosting hosting;
};

/* Who mapped or allocated what. */
struct report_site {
	const char *name;		   /* Of what was mapped. */
	const struct profile_stack *stack; /* In the report's @site_names, or NULL. */
	struct site_role roles[2];	   /* The second holds where there are allocations. */
	bool is_reserved, is_missed;
};

/* It stands for all that there was no room for. */
#define SITE_OTHER 0

enum {
	HOLDING_FINAL = 1,  /* The process had it when it ended, in the slice @from. */
	HOLDING_OPENED = 2, /* It is growth through an mprotect. Another holding has its bytes. */
	HOLDING_BLOCKS = 4, /* Sampled by --heap. */
};

/*
 * Memory of one site that is there at the end of each slice from @from to before @until. It is
 * growth in a range whose first slice is from @young_from to before @young_until.
 */
struct report_holding {
	uint32_t site;
	uint16_t entity, flags;
	uint16_t from, until, young_from, young_until;
	uint64_t count, bytes;
};

enum box_birth {
	BOX_MAPPED,
	BOX_FOUND, /* In /proc, so it is older. */
	BOX_INHERITED,
	BOX_CHANGED, /* By mprotect or mremap. */
};

enum box_end {
	BOX_LASTS,
	BOX_UNMAPPED,
	BOX_REPLACED,
	BOX_PROTECTED,
	BOX_MOVED,
	BOX_EXECED,
	BOX_EXITED,
	BOX_VANISHED, /* It was found to be gone, by polling or after a gap. */
	BOX_UNWATCHED,
};

/* A range of addresses, for as long as it showed the same thing with the same permissions. */
struct report_box {
	uint32_t entity, site;
	uint64_t start, end;
	uint64_t since, until; /* @until is 0 if it lasts. */
	uint64_t last_seen;    /* For BOX_VANISHED; 0 if unknown. */
	uint32_t merged; /* If not 0, it only bounds this many boxes that are too small to show. */
	uint32_t mapped_by, ended_by; /* Tids, or 0. */
	uint8_t perms, kind, call, birth, ending;
	bool uncertain;
	bool is_needed; /* Without it, a search would not find its file. */
};

struct report_thread {
	uint32_t entity, tid;
	const char *name;
};

struct report_stale {
	uint32_t entity;
	const char *path, *build_id;
	const char *user; /* "nginx (812)", "web-17" */
	const char *unit;
	uint64_t since, until; /* @until is 0 if it still runs. */
	uint64_t replaced_at;  /* 0 if unknown. */
};

struct report_gap {
	uint32_t entity; /* REPORT_EVERYTHING if it may touch all. */
	const char *cause;
	uint64_t since, until, lost;
	bool samples_only;
};

/* What a slice holds that can make an entity's answers uncertain. See web/certainty.js. */
enum slice_mark {
	MARK_GAP = 1,
	MARK_SAMPLE_GAP = 2,
	MARK_UNSETTLED_AT_START = 4, /* It starts between a gap and the next exact snapshot. */
	MARK_UNSETTLED = 8,	     /* A snapshot or a fork in it left mappings in doubt. */
	MARK_POLLED = 16,
	MARK_HEAP_STOPPED = 32,
	MARK_EXIT = 64,
	MARK_EXITED_CHILDREN = 128, /* It has a sample that stands for those. */
	MARK_HOST_GAP = 256, /* Of the whole. To `top` it counts even outside a process's life. */
};

struct report_fact {
	const char *name, *value; /* "Kernel", "6.1.0"; "Hosts", "17 of 20 answered" */
};

/* The tag of a sample's stack. */
static inline uint64_t report_tag(uint32_t entity, uint32_t slice)
{
	return (uint64_t)entity << 32 | slice;
}

static inline uint32_t report_tag_entity(uint64_t tag)
{
	return (uint32_t)(tag >> 32);
}

static inline uint32_t report_tag_slice(uint64_t tag)
{
	return (uint32_t)tag;
}

/* In place of the slice, for a sample of the baseline: it only has the entity's name. */
#define REPORT_NAMESAKE 1

struct report {
	const char *title;
	const char *entity_noun; /* "Process", "Host" */
	const char *empty;	 /* If set, why there is nothing to show. */
	const char *filters;	 /* As options of mmapctl; NULL if there is no log to ask. */
	uint64_t since, until;	 /* Set by report_set_window(), as are the next two. */
	uint64_t slice_span;	 /* Whole microseconds. The last slice may be shorter. */
	uint32_t n_slices;

	ARRAY(struct report_fact) facts;
	ARRAY(const char *) notes; /* Sentences: what was aggregated, or is missing. */
	ARRAY(struct report_entity) entities;
	ARRAY(struct report_member) members;
	uint64_t n_members;		   /* Of which the list has some. */
	ARRAY(struct report_point) points; /* Those of one entity are in the order of time. */
	ARRAY(struct report_trend) trends;
	ARRAY(struct report_death) deaths;
	uint64_t n_deaths, n_unknown_ends;
	ARRAY(struct report_site) sites;
	struct profile site_names;
	ARRAY(struct report_holding) holdings;
	bool has_only_growth;	 /* The holdings are net growth, and not all that is mapped. */
	unsigned holdings_shift; /* Their slices are merged in runs of 1 << this. */
	ARRAY(struct report_box) boxes; /* By entity, and then by address. */
	ARRAY(struct report_thread) threads;
	ARRAY(struct report_stale) stale; /* The page has room for the first thousand. */
	ARRAY(struct report_gap) gaps;	  /* Likewise. */
	uint16_t *marks;		  /* For each entity and slice; or NULL. */

	/* The whole is the sum of all stacks. Of an owner, only the tag matters. */
	struct profile cpu;
	struct profile baseline; /* With its own since and until, or empty. */
	bool has_baseline, baseline_has_gap, omits_inlines;

	/* Sentences that say what was not recorded, and name the option; else NULL. */
	const char *no_samples, *no_map_stacks;

	/* Why every answer, each about growth, or each comparison is uncertain; or NULL. */
	const char *doubt, *growth_doubt, *baseline_doubt;

	struct hashset strings;
	bool out_of_memory; /* Set by those below that return nothing. report_write() checks it. */
};

/* The arguments set further fields. A profile has its type even if nothing is collected. */
#define REPORT_INIT(...)                                                                   \
	{                                                                                  \
		.cpu = { PROFILE_CPU, true }, .baseline = { PROFILE_CPU, true },           \
		.site_names.by_line = true, .slice_span = USEC, .n_slices = 1, __VA_ARGS__ \
	}

#define REPORT_ADD(report, list, ...) \
	((void)((report)->out_of_memory |= array_push(&(report)->list, __VA_ARGS__) < 0))

void report_done(struct report *report);

/* Formats a string that lasts as long as @report. Equal ones are kept once. */
const char *report_keep(struct report *report, const char *format, ...) _printf_(2, 3);

/* Cuts the window into at most @slices_max slices. */
void report_set_window(struct report *report, uint64_t since, uint64_t until, uint32_t slices_max);

/* The slice that holds @time, or the nearest. */
static inline uint32_t report_slice(const struct report *report, uint64_t time)
{
	return (uint32_t)MIN(saturating_sub(time, report->since) / report->slice_span,
			     report->n_slices - 1);
}

static inline bool report_has_tag(const struct report *report, uint64_t tag)
{
	return report_tag_entity(tag) < report->entities.n &&
	       report_tag_slice(tag) < report->n_slices;
}

/* These two need all entities. This marks slices of one, and so of the whole. */
void report_mark(struct report *report, uint32_t entity, uint32_t first, uint32_t last,
		 enum slice_mark mark);

/* Marks a stretch of time for @entity; for REPORT_EVERYTHING, for each that is there then. */
void report_mark_time(struct report *report, uint32_t entity, uint64_t since, uint64_t until,
		      enum slice_mark mark);

static inline enum slice_mark mark_of_gap(bool samples_only)
{
	return samples_only ? MARK_SAMPLE_GAP : MARK_GAP;
}

/* Writes the page to @path, or for "-" to stdout. Says what fails, and returns the exit status. */
int report_write(const struct report *report, const char *path);
