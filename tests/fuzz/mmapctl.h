/* For the targets that run mmapctl's code. */
#pragma once

#include "base/macro.h"
#include "fuzz.h"

/* Aborts unless @text is safe for a terminal: UTF-8 with no control character but line breaks. */
void fuzz_check_printable(const void *text, size_t size);

/* Holds back stdout and stderr. The end checks both as above, and says if stderr had anything. */
void fuzz_capture_start(void);
bool fuzz_capture_end(void);

/*
 * Runs a correct command line, whose words have one space between them, in @dir. It aborts unless
 * all output is printable and a failure comes with a message.
 */
void fuzz_mmapctl(const char *dir, const char *format, ...) _printf_(2, 3);
