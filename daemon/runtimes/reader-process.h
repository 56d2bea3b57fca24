/*
 * The readers, and the launcher that forks them.
 *
 * The launcher is forked before mmapd has learnt anything about any process, and gives up all
 * privilege. So a reader inherits nothing of value. It holds one process's memory for reading and a
 * socket to the recorder, and can open nothing.
 */
#pragma once

/* Serves the broker's orders until @socket closes. See struct broker_setup. */
_Noreturn void launch_readers(int socket);
