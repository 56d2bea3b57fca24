/*
 * The BPF programs rest on the kernel's internals. So before they are believed, mmapd makes a few
 * calls of its own, and checks that their records say what it did.
 */
#pragma once

#include "attach/rings.h"
#include "base/idmap.h"

/*
 * Needs the programs' outputs among @sources, and no other event or thread yet. It leaves the hooks
 * for tasks and changes attached, with nobody enrolled. @err says what was wrong.
 */
int self_test(struct broker_channel *channel, struct rings *rings, const struct idmap *sources,
	      struct mmapd_error *err);
