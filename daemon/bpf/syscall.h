/* Which system call a task is in, and with what arguments: both are in its saved registers. */
#pragma once

#include "bpf/kernel.h"

enum syscall {
	SYSCALL_OTHER, /* Or none at all. */
	SYSCALL_MMAP,
	SYSCALL_MUNMAP,
	SYSCALL_MREMAP,
	SYSCALL_BRK,
	SYSCALL_SHMAT,
	SYSCALL_SHMDT,
	SYSCALL_IO_DESTROY,
	SYSCALL_FORK,
	SYSCALL_MPROTECT,
};

#define SYSCALL_ARGUMENTS 5

/* Keeps the compiler from choosing between two fields' addresses, which the verifier refuses. */
#define END_OF_BRANCH() asm volatile("" ::: "memory")

#ifdef __TARGET_ARCH_x86

#define ENOSYS 38
#define TS_COMPAT 2
#define X32_SYSCALL_BIT 0x40000000
#define IPC_SHMAT 21
#define IPC_SHMDT 22

static __always_inline enum syscall syscall_of_x86_64(__u32 number)
{
	switch (number & ~X32_SYSCALL_BIT) {
	case 9:
		return SYSCALL_MMAP;
	case 10:
		return SYSCALL_MPROTECT;
	case 11:
		return SYSCALL_MUNMAP;
	case 12:
		return SYSCALL_BRK;
	case 25:
		return SYSCALL_MREMAP;
	case 30:
		return SYSCALL_SHMAT;
	case 67:
		return SYSCALL_SHMDT;
	case 207:
		return SYSCALL_IO_DESTROY;
	case 56:
	case 57:
	case 435:
		return SYSCALL_FORK;
	default:
		return SYSCALL_OTHER;
	}
}

/* The old mmap, number 90, has its arguments in memory. It passes for some other call. */
static __always_inline enum syscall syscall_of_i386(__u32 number, __u64 *arguments)
{
	switch (number) {
	case 192:
		return SYSCALL_MMAP;
	case 125:
		return SYSCALL_MPROTECT;
	case 91:
		return SYSCALL_MUNMAP;
	case 45:
		return SYSCALL_BRK;
	case 163:
		return SYSCALL_MREMAP;
	case 397:
		return SYSCALL_SHMAT;
	case 398:
		return SYSCALL_SHMDT;
	case 246:
		return SYSCALL_IO_DESTROY;
	case 2:
	case 120:
	case 435:
		return SYSCALL_FORK;
	case 117: /* ipc() */
		if ((__u16)arguments[0] != IPC_SHMDT)
			return (__u16)arguments[0] == IPC_SHMAT ? SYSCALL_SHMAT : SYSCALL_OTHER;
		arguments[0] = arguments[4];
		return SYSCALL_SHMDT;
	default:
		return SYSCALL_OTHER;
	}
}

static __always_inline enum syscall current_syscall(struct task_struct *task, __u64 *arguments)
{
	struct pt_regs___x86 *registers = (void *)bpf_task_pt_regs(task);

	/* Else it is in a fault, or the call has its result and is on its way out. */
	if ((int)registers->orig_ax < 0 || registers->ax != -(__u64)ENOSYS)
		return SYSCALL_OTHER;
	if (task->thread_info.status & TS_COMPAT) {
		arguments[0] = (__u32)registers->bx;
		arguments[1] = (__u32)registers->cx;
		arguments[2] = (__u32)registers->dx;
		arguments[3] = (__u32)registers->si;
		arguments[4] = (__u32)registers->di;
		END_OF_BRANCH();
		return syscall_of_i386(registers->orig_ax, arguments);
	}
	arguments[0] = registers->di;
	arguments[1] = registers->si;
	arguments[2] = registers->dx;
	arguments[3] = registers->r10;
	arguments[4] = registers->r8;
	return syscall_of_x86_64(registers->orig_ax);
}

#else

#define TIF_32BIT 22

static __always_inline enum syscall syscall_of_arm64(int number)
{
	switch (number) {
	case 222:
		return SYSCALL_MMAP;
	case 226:
		return SYSCALL_MPROTECT;
	case 215:
		return SYSCALL_MUNMAP;
	case 214:
		return SYSCALL_BRK;
	case 216:
		return SYSCALL_MREMAP;
	case 196:
		return SYSCALL_SHMAT;
	case 197:
		return SYSCALL_SHMDT;
	case 1:
		return SYSCALL_IO_DESTROY;
	case 220:
	case 435:
		return SYSCALL_FORK;
	default:
		return SYSCALL_OTHER;
	}
}

static __always_inline enum syscall syscall_of_arm(int number)
{
	switch (number) {
	case 192:
		return SYSCALL_MMAP;
	case 91:
		return SYSCALL_MUNMAP;
	case 45:
		return SYSCALL_BRK;
	case 163:
		return SYSCALL_MREMAP;
	case 125:
		return SYSCALL_MPROTECT;
	case 305:
		return SYSCALL_SHMAT;
	case 306:
		return SYSCALL_SHMDT;
	case 244:
		return SYSCALL_IO_DESTROY;
	case 2:
	case 120:
	case 435:
		return SYSCALL_FORK;
	default:
		return SYSCALL_OTHER;
	}
}

static __always_inline enum syscall current_syscall(struct task_struct *task, __u64 *arguments)
{
	struct pt_regs___arm64 *registers = (void *)bpf_task_pt_regs(task);
	bool is_32_bit = task->thread_info.flags >> TIF_32BIT & 1;
	__u64 mask = is_32_bit ? 0xffffffff : ~0ULL;

	/* The result takes the place of the first argument. */
	if (registers->regs[0] != registers->orig_x0)
		return SYSCALL_OTHER;
	/* The top byte of an address is a tag, which these calls ignore. */
	arguments[0] = registers->regs[0] & mask & ~(0xffULL << 56);
	arguments[1] = registers->regs[1] & mask;
	arguments[2] = registers->regs[2] & mask;
	arguments[3] = registers->regs[3] & mask;
	arguments[4] = registers->regs[4] & mask;
	return is_32_bit ? syscall_of_arm(registers->syscallno)
			 : syscall_of_arm64(registers->syscallno);
}

#endif
