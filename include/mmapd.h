/* SPDX-License-Identifier: MIT */
#ifndef MMAPD_H
#define MMAPD_H

/* Why a call failed. The caller owns it, so reporting a failure allocates nothing. */
struct mmapd_error {
	int code; /* A positive errno. */
	char message[1020];
};

#endif
