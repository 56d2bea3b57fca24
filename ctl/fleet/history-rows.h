/*
 * The rows of the tables growth and endings.
 *
 * A process can have several rows of endings: a refusal, its signal and its exit may lie in
 * different chunks, and a repeat may have more names. All are kept. A reader takes the details of
 * the fullest and the labels of the most senior, so that a repeat cannot move a crash to the next
 * release.
 */
#pragma once

#include "fleet/receiver.h"

/* @chunk is finished, and has its history. Returns 0 or -ENOMEM. */
int batch_add_history(struct receiver *to, const struct log_chunk *chunk, bool settled);
