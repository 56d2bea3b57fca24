#include "runtimes/jit-batch.h"

#include <string.h>

#include "base/hashset.h"
#include "symbols/jit-map.h"

void jit_batch_free(struct jit_batch *batch)
{
	buffer_done(&batch->text);
	space_done(&batch->contested);
	free(batch);
}

static int send_event(const struct jit_target *target, struct event_jit jit)
{
	struct event event = {
		.type = EVENT_JIT,
		.time = target->time,
		.pid = target->pid,
		.tid = target->pid,
		.jit = jit,
	};

	return event_send(target->sink, &event);
}

static bool overlaps(const struct space *space, uint64_t start, uint64_t end)
{
	const struct mapping *first = space_next(space, start);

	return first && first->start < end;
}

static int clear_names(const struct jit_target *target, uint64_t start, uint64_t end)
{
	if (!target->process || !overlaps(&target->process->memory->jit, start, end))
		return 0;
	return send_event(target, (struct event_jit){ start, end });
}

int jit_forget_names(const struct jit_target *target)
{
	*target->has_forgotten = true;
	return clear_names(target, 0, UINT64_MAX);
}

static bool has_name_of(const struct mapping *code, const struct jit_function *function)
{
	const struct text *name = jit_function_of(code)->name;

	return name->size == function->name_size &&
	       memcmp(name->bytes, function->name, name->size) == 0;
}

static int send_function(const struct jit_target *target, const struct jit_function *function,
			 bool replaces)
{
	const struct space *names = target->process ? &target->process->memory->jit : NULL;
	const struct mapping *code = names ? space_find(names, function->start) : NULL;

	if (code && code->start == function->start && code->end == function->end &&
	    has_name_of(code, function))
		return 0;
	if (names && names->n_mappings >= JIT_PROCESS_NAMES_MAX && jit_forget_names(target) < 0)
		return -ENOMEM;

	_cleanup_(text_unrefp) struct text *name =
		pool_text(target->pool, function->name, function->name_size);
	if (!name)
		return -ENOMEM;
	return send_event(target, (struct event_jit){ function->start, function->end, name,
						      replaces, target->is_dump });
}

/* Only the last lines of a long text count: the earlier ones would be forgotten anyway. */
static struct cursor lines_of(const struct jit_batch *batch)
{
	struct cursor text = cursor_over(batch->text.data, batch->text.size);
	const uint8_t *feed = text.end;

	for (size_t lines = 0; lines < JIT_PROCESS_NAMES_MAX; lines++) {
		feed = feed > text.at ? memrchr(text.at, '\n', (size_t)(feed - text.at)) : NULL;
		if (!feed)
			return text;
	}
	text.at = feed + 1;
	return text;
}

static bool renames_known_code(const struct process *process, const struct jit_function *function)
{
	SPACE_FOREACH_IN(&process->memory->jit, function->start, function->end, code)
		if (!has_name_of(code, function))
			return true;
	return false;
}

/* By a batch that has begun, from @batch up to @end. */
static bool is_contested_by(const struct jit_batch *batch, const struct jit_batch *end,
			    const struct jit_function *function)
{
	for (; batch != end && batch->has_begun; batch = batch->next)
		if (batch->lost_lines ||
		    overlaps(&batch->contested, function->start, function->end))
			return true;
	return false;
}

static int find_contested(struct jit_batch *batch, const struct jit_batch *oldest,
			  const struct jit_target *target)
{
	/* The lines so far. The hash of its name stands in a mapping's birth. */
	_cleanup_(space_done) struct space lines = { 0 };
	struct cursor text = lines_of(batch);
	struct jit_function function;

	while (jit_map_next(&text, &function)) {
		const struct mapping line = { function.start, function.end,
					      .born = hash_bytes(function.name, function.name_size,
								 0) };
		bool is_contested =
			*target->has_forgotten || is_contested_by(oldest, batch, &function) ||
			(target->process && renames_known_code(target->process, &function));

		SPACE_FOREACH_IN(&lines, line.start, line.end, earlier)
			is_contested |= earlier->born != line.born;
		if (space_map(is_contested ? &batch->contested : &lines, &line, false) < 0)
			return -ENOMEM;
	}
	return 0;
}

int jit_batch_begin(struct jit_batch *batch, const struct jit_batch *oldest,
		    const struct jit_target *target)
{
	struct cursor text = lines_of(batch);
	struct jit_function function;

	batch->has_begun = true;
	batch->lost_lines |= cursor_left(&text) < batch->text.size;
	int r = batch->lost_lines ? jit_forget_names(target) : 0;
	if (r == 0)
		r = find_contested(batch, oldest, target);
	while (r == 0 && jit_map_next(&text, &function))
		r = overlaps(&batch->contested, function.start, function.end)
			    ? clear_names(target, function.start, function.end)
			    : send_function(target, &function, false);
	return r;
}

int jit_batch_end(const struct jit_batch *batch, const struct jit_target *target)
{
	struct cursor text = lines_of(batch);
	struct jit_function function;
	int r = 0;

	while (r == 0 && batch->contested.n_mappings && jit_map_next(&text, &function))
		if (overlaps(&batch->contested, function.start, function.end) &&
		    !is_contested_by(batch->next, NULL, &function))
			r = send_function(target, &function, true);
	return r;
}
