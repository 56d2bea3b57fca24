/*
 * What a report shows, as plain data, and the page that is made of it. It is filled from a log or
 * from a database; the page leaves out the views for which there is nothing.
 *
 * A report starts as REPORT_INIT(). Its strings are any bytes, must outlive it, and may be NULL;
 * report_keep() makes such a string. Times are wall times.
 */
#pragma once

#include "base/macro.h"
#include "model/space.h"
#include "profile/profile.h"

/* The page stays below this size, by merging stacks and slices of time, and says where it did. */
#define REPORT_SIZE_MAX 9000000

/* What the caller has to keep to, for that to hold. */
#define REPORT_SLICES_MAX 1000
#define REPORT_ENTITIES_MAX 2000
#define REPORT_POINTS_MAX 40000
#define REPORT_BOXES_MAX 24000

/* The first entity is the whole. The others are its parts: processes, groups of them, or hosts. */
#define REPORT_EVERYTHING 0

struct report_entity {
	const char *name;      /* "All hosts", "nginx", "web-17" */
	const char *detail;    /* "pid 812, nginx.service" */
	uint64_t since, until; /* 0 for the report's own. */
};

/* An entity's memory, from this slice until its next point or its end. The whole has its own. */
struct report_point {
	uint32_t entity, slice;
	uint64_t bytes[KIND_COUNT];
	uint64_t resident_bytes, mappings;
};

/* A range of addresses, for as long as it showed the same thing with the same permissions. */
struct report_box {
	uint32_t entity;
	uint32_t site; /* Among the stacks of the report's @mapped. */
	uint64_t start, end;
	uint64_t since, until; /* @until is 0 if it lasts. */
	uint64_t merged; /* If not 0, it only bounds this many boxes that are too small to show. */
	uint8_t perms, kind;
	bool found; /* It is older than @since. */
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
	uint32_t entity; /* REPORT_EVERYTHING if it touches all. */
	const char *cause;
	uint64_t since, until, lost;
	bool samples_only;
};

struct report_fact {
	const char *name, *value; /* "Kernel", "6.1.0"; "Hosts", "17 of 20 answered" */
};

/*
 * The tag of a stack in a report's profiles. A sample lies in the slice @first, with @end 0. A
 * mapping is there at the end of each slice from @first to before @end.
 */
static inline uint64_t report_tag(uint32_t entity, uint32_t first, uint32_t end)
{
	return (uint64_t)entity << 32 | first << 16 | end;
}

static inline uint32_t report_tag_entity(uint64_t tag)
{
	return (uint32_t)(tag >> 32);
}

static inline uint32_t report_tag_first(uint64_t tag)
{
	return (uint16_t)(tag >> 16);
}

static inline uint32_t report_tag_end(uint64_t tag)
{
	return (uint16_t)tag;
}

/* Or-ed into @first: the mapping is no growth, being inherited or older than the window. */
#define REPORT_OLDER 0x8000

#define REPORT_BASELINE_GAP_NOTE "A gap touches the baseline, so it lacks samples."

struct report {
	const char *title;
	const char *entity_noun; /* "Process", "Host" */
	const char *empty;	 /* If set, why there is nothing to show. */
	uint64_t since, until;
	uint32_t n_slices; /* Equal parts of that window; at least 1. */

	ARRAY(struct report_fact) facts;
	ARRAY(const char *) notes; /* Sentences: what was aggregated, or is uncertain. */
	ARRAY(struct report_entity) entities;
	ARRAY(struct report_point) points; /* Those of one entity are in the order of time. */
	ARRAY(struct report_box) boxes;
	ARRAY(struct report_stale) stale; /* The page has room for the first thousand. */
	ARRAY(struct report_gap) gaps;	  /* Likewise. */

	/* The whole is the sum of all stacks. Of an owner, only the tag matters. */
	struct profile cpu;
	struct profile baseline; /* With its own since and until, or empty. Slices are 0. */
	struct profile mapped;	 /* Each leaf is the name of what was mapped. */
	unsigned mapped_shift;	 /* The slices of @mapped are merged in runs of 1 << this. */

	/* Sentences that say what was not recorded, and name the option; else NULL. */
	const char *no_samples, *no_map_stacks;

	struct hashset strings;
	bool out_of_memory; /* Set by report_keep(), and checked by report_write(). */
};

/* The arguments set further fields. A profile has its type even if nothing is collected. */
#define REPORT_INIT(...)                                               \
	{                                                              \
		.cpu.type = PROFILE_CPU, .baseline.type = PROFILE_CPU, \
		.mapped.type = PROFILE_BYTES, __VA_ARGS__              \
	}

void report_done(struct report *report);

/* Formats a string that lasts as long as @report. Equal ones are kept once. */
const char *report_keep(struct report *report, const char *format, ...) _printf_(2, 3);

/* The slice that holds @time, or the nearest. */
uint32_t report_slice(const struct report *report, uint64_t time);

/* Writes the page to @path, or for "-" to stdout. Says what fails, and returns the exit status. */
int report_write(const struct report *report, const char *path);
