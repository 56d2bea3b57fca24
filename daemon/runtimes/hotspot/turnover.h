/*
 * Tells when the JVM may have freed code or classes, so that their addresses may mean something
 * else now. Nothing in a method says how old it is, and a new one can look just like the one that
 * it replaced. So this follows the JVM's own counts. A change is dated by the check that found it,
 * which is never too early.
 */
#pragma once

#include "runtimes/hotspot/jvm.h"

/* False for Shenandoah with -XX:-UsePerfData, which leaves no trace of its cycles. */
bool hotspot_turnover_is_visible(struct hotspot_jvm *jvm);

/* Each walk starts with this. It makes the dates below complete up to the stack's time. */
void hotspot_turnover_update(struct hotspot_jvm *jvm);

/* Since when a class, or an nmethod, that has just been read must have been at its address. */
uint64_t hotspot_classes_stable_since(struct hotspot_jvm *jvm);
uint64_t hotspot_code_stable_since(struct hotspot_jvm *jvm);

static inline bool hotspot_unloaded_after(const struct hotspot_jvm *jvm, uint64_t time)
{
	return jvm->turnover.unloaded.changed_at > time;
}

/* A redefined class's old methods are freed uncounted, after a full collection or a marking. */
static inline uint64_t hotspot_old_methods_freed_at(const struct hotspot_jvm *jvm)
{
	return MAX(jvm->turnover.collected.changed_at, jvm->turnover.freed.changed_at);
}

/* For a process that has ended: whether what was in place at @time can be taken to have stayed.
 */
bool hotspot_class_has_lasted(const struct hotspot_jvm *jvm, uint64_t time);
bool hotspot_code_has_lasted(const struct hotspot_jvm *jvm, uint64_t time);
