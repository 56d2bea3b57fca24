#include "track/early-stacks.h"

/* What has come ahead of the next stack in the ring. */
struct stack_parts {
	uint32_t tid;
	ARRAY(struct raw_stack_page) pages;
	const struct raw_capture *captures[CAPTURE_KIND_COUNT];
};

static void begin_stack(struct stack_parts *parts, uint32_t tid)
{
	*parts = (struct stack_parts){ tid, { parts->pages.items, 0, parts->pages.capacity } };
}

static int take_part(struct stack_parts *parts, const struct raw_header *notice)
{
	const struct raw_capture *capture = (const void *)notice;

	if (notice->kind == RAW_CAPTURE)
		parts->captures[capture->kind] = capture;
	if (notice->kind != RAW_SAMPLED_PAGE)
		return 0;
	if (notice->flags & RAW_FIRST_PAGE || parts->pages.n == RAW_STACK_PAGES_MAX)
		parts->pages.n = 0;
	return array_push(&parts->pages, *(const struct raw_stack_page *)notice);
}

static int show(const struct track_context *context, struct stack_parts *parts,
		const struct record *record)
{
	const struct process *process = model_process(context->model, record->pid);
	struct raw_stack raw = record->sample.stack;

	if (record->sample.kind == SAMPLE_CPU) {
		raw.pages = parts->pages.items;
		raw.n_pages = parts->pages.n;
	}
	memcpy(raw.captures, parts->captures, sizeof(raw.captures));
	begin_stack(parts, 0);
	return process ? call_service(context->services, read_early, process, &raw) : 0;
}

int known_execs_renew(struct known_execs *execs, uint64_t now, uint64_t until)
{
	_cleanup_(idmap_done) struct idmap former = execs->pending;

	*execs = (struct known_execs){ .until = until };
	for (size_t i = 0; i < former.capacity; i++) {
		const struct idmap_slot *slot = &former.slots[i];

		if (slot->value && (uintptr_t)slot->value >= now &&
		    idmap_put(&execs->pending, slot->key, slot->value) < 0)
			return -ENOMEM;
	}
	return 0;
}

int early_stacks_show(const struct track_context *context, const struct idmap *sources,
		      const struct known_execs *execs, const struct chunk *chunk)
{
	struct cursor records = cursor_over(chunk->words, chunk->size);
	struct stack_parts parts = { 0 };
	struct record record;
	int r = 0;

	if (!call_service(context->services, needs_reader, 0))
		return 0;
	while (r == 0 && cursor_left(&records)) {
		if (!record_decode(&records, sources, &record) ||
		    (record.type != RECORD_NOTICE && record.type != RECORD_SAMPLE) || !record.pid ||
		    !call_service(context->services, needs_reader, record.pid) ||
		    record.time > execs->until || idmap_get(&execs->pending, record.pid))
			continue;
		if (record.tid != parts.tid)
			begin_stack(&parts, record.tid);
		r = record.type == RECORD_NOTICE ? take_part(&parts, record.notice)
						 : show(context, &parts, &record);
	}
	free(parts.pages.items);
	return r;
}
