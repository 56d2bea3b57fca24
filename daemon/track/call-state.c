#include "track/call-state.h"

#include "base/cleanup.h"

void fork_copy_done(struct fork_copy *copy)
{
	space_done(&copy->space);
	dirty_clear(&copy->dirty);
	copy->time = 0;
}

void call_state_done(struct call_state *state)
{
	stack_unref(take_ptr(&state->stack));
	fork_copy_done(&state->copy);
	free(take_ptr(&state->sampled_pages.items));
	state->sampled_pages.n = state->sampled_pages.capacity = 0;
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

void call_state_drop_sampled_pages(struct idmap *calls, uint32_t tid)
{
	struct call_state *state = idmap_get(calls, tid);

	if (state && (state->stack || state->copy.time || state->stack_pages.n))
		state->sampled_pages.n = 0;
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
