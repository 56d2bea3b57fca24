/* Where -o FILE leads. Open it once the answer is known, so that a failure spares an older file. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* NULL and "-" stand for stdout. */
bool destination_is_stdout(const char *path);

/* Says why, if it returns NULL. A new file is closed to others, as the log is. */
FILE *destination_open(const char *path);

/*
 * @error is 0, or the negative errno with which writing failed. Says what went wrong, and leaves no
 * half-written file behind. Returns the exit status.
 */
int destination_close(FILE *file, const char *path, int error);
