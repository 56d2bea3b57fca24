/* Guesses from the stack and the registers, for code of which the tables say too little. */
#pragma once

#include "unwind/walk-state.h"

/* May replace the rule of @location with one in @room. Returns 0, or fails as locate() does. */
int refine_rule(struct walk *walk, struct location *location, struct rule *room);
