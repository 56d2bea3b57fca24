/* Opening and closing single events, for this folder's own use. */
#pragma once

#include "attach/attach.h"

typedef ARRAY(uint64_t) id_list;

/* How many may be open, within the limit on descriptors. */
size_t sources_max(const struct attach *attach);

/* Opens and enables @probes for @tid on @cpu. Adds their ids to @ids, unless that is NULL. */
int sources_open(struct attach *attach, uint32_t probes, int tid, int cpu, id_list *ids);

/* This also takes the event from every task that inherited it. */
void source_close(struct attach *attach, struct source *source);

/* Closes the events that no living task has. */
void sources_close_orphans(struct attach *attach);
