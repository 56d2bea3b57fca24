#pragma once

#include "broker/common.h"

/*
 * The broker's whole life, in the forked child. It sends one struct mmapd_error over @lifeline,
 * with code 0 if it is ready, and exits when the other end closes.
 */
_Noreturn void broker_serve(int lifeline, const int sockets[BROKER_CHANNEL_COUNT],
			    const struct broker_setup *setup);
