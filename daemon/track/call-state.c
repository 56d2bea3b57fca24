#include "track/call-state.h"

#include <string.h>

#include "base/cleanup.h"

void fork_copy_done(struct fork_copy *copy)
{
	space_done(&copy->space);
	dirty_clear(&copy->dirty);
	copy->time = 0;
}

void call_state_drop_sample(struct call_state *state)
{
	state->sampled_pages.n = 0;
	state->access = (struct raw_access){ 0 };
	for (size_t kind = 0; kind < CAPTURE_KIND_COUNT; kind++)
		free(take_ptr(&state->captures[kind]));
}

void call_state_done(struct call_state *state)
{
	call_state_drop_sample(state);
	stack_unref(take_ptr(&state->stack));
	fork_copy_done(&state->copy);
	free(take_ptr(&state->sampled_pages.items));
	state->sampled_pages.capacity = 0;
	free(take_ptr(&state->stack_pages.items));
	state->stack_pages.n = state->stack_pages.capacity = 0;
}

struct call_state *call_state_get(struct idmap *calls, uint32_t tid)
{
	struct call_state *state = idmap_get(calls, tid);
	if (state)
		return state;

	state = calloc(1, sizeof(*state));
	if (state && idmap_put(calls, tid, state) < 0)
		free(take_ptr(&state));
	return state;
}

struct call_state call_state_take(struct idmap *calls, uint32_t tid)
{
	_cleanup_free_ struct call_state *state = idmap_remove(calls, tid);

	return state ? *state : (struct call_state){ 0 };
}

int call_state_keep_capture(struct idmap *calls, uint32_t tid, const struct raw_capture *capture)
{
	size_t size = offsetof(struct raw_capture, bytes) + capture->size;
	struct call_state *state = call_state_get(calls, tid);
	struct raw_capture *copy = state ? malloc(size) : NULL;

	if (!copy)
		return -ENOMEM;
	free(state->captures[capture->kind]);
	state->captures[capture->kind] = memcpy(copy, capture, size);
	return 0;
}

void call_state_lend_captures(const struct call_state *state, struct raw_stack *stack)
{
	for (size_t kind = 0; kind < CAPTURE_KIND_COUNT; kind++)
		stack->captures[kind] = state->captures[kind];
}

void call_state_end_sample(struct idmap *calls, uint32_t tid)
{
	struct call_state *state = idmap_get(calls, tid);

	if (state && (state->stack || state->copy.time || state->stack_pages.n))
		call_state_drop_sample(state);
	else
		call_state_take_stack(calls, tid);
}

void call_states_clear(struct idmap *calls)
{
	struct call_state *state;

	IDMAP_FOREACH(calls, state)
		call_state_done(state);
	idmap_free_values(calls);
}
