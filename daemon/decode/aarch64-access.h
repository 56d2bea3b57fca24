/* On aarch64, the kernel does not say whether a fault was a write. Its instruction does. */
#pragma once

#include <stdint.h>

enum memory_access {
	ACCESS_UNKNOWN,
	ACCESS_READ,
	ACCESS_WRITE,
};

enum memory_access aarch64_access(uint32_t instruction);
