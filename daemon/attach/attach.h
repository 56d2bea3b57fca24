/*
 * The open events, and the BPF hooks. The events are either per task, and inherited by whatever the
 * task starts, or per CPU. The hooks always write to events per CPU.
 *
 * A change of settings opens the new events before it closes the old, so that no record is lost
 * between them.
 */
#pragma once

#include "attach/sources.h"

/* Opens and enables everything for @pids, or for the target that needs none. It starts zeroed. */
int attach_open(struct attach *attach, const struct options *options,
		struct broker_channel *channel, const pid_list *pids, struct mmapd_error *err);
void attach_done(struct attach *attach);

/*
 * The two halves of a change of settings; @pids are the processes being watched. The first opens
 * what is new, or fails and changes nothing. The second closes what that replaces.
 */
int attach_extend(struct attach *attach, const struct settings *settings, const pid_list *pids,
		  struct plan *ret_former, struct mmapd_error *err);
void attach_retire(struct attach *attach, const struct plan *former);
