/* Has the kernel name one of its addresses. Nothing else tells a BPF program's size without its id.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "bpf/records.h"

char program_license[] SEC("license") = "Dual MIT/GPL";

char symbol_text[RAW_SYMBOL_SIZE];

SEC("raw_tp/unattached")
int name_address(struct bpf_raw_tracepoint_args *context)
{
	static const char format[] = "%pS";
	__u64 address = context->args[0];

	bpf_snprintf(symbol_text, sizeof(symbol_text), format, &address, sizeof(address));
	return 0;
}
