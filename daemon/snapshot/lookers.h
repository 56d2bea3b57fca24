/* The threads that take looks, so that a process whose /proc files block holds up no event. */
#pragma once

#include "snapshot/look.h"

struct lookers;

/* They add to the eventfd @wake_fd when they run short of work. */
int lookers_start(struct broker *broker, int wake_fd, struct lookers **ret);

/* Cancels the broker's requests if one is still waiting. The caller frees the looks afterwards. */
void lookers_free(struct lookers *lookers);

/* They borrow @look until it has been collected. */
void lookers_ask(struct lookers *lookers, struct look *look, bool urgent);

/* Returns the finished looks as a list, oldest first. */
struct look *lookers_collect(struct lookers *lookers);
