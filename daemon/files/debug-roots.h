/*
 * For workers: where a mapped file's debug files are looked for. The host's come first, since what
 * is read serves every process with that content; then those of the containers that map it.
 */
#pragma once

#include "files/content.h"
#include "symbols/line-source.h"

/* These are debug_file_find() and line_source_open(), for the @file that @locator has led to. */
bool debug_roots_find_file(const struct worker *worker, const struct file_locator *locator,
			   const struct elf_file *file, struct debug_file *ret);
bool debug_roots_find_lines(const struct worker *worker, const struct file_locator *locator,
			    const struct elf_file *file, struct line_source *ret);
