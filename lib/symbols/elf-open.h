/* Reads the headers of an ELF file, through libelf. */
#pragma once

#include "symbols/elf-file.h"

/* -ENOEXEC: not an executable or a shared object. Damaged section headers are just left out. */
int elf_file_open(int fd, struct elf_file *ret);
