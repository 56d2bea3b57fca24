#pragma once

/*
 * A container has a cgroup namespace of its own, in which the paths of all other processes start
 * with "/..". If init's does, this joins init's namespace, or warns. Call it before the broker
 * starts.
 */
void cgroup_namespace_leave(void);
