/* The configuration file, mmapd.conf(5). An error names the file and the line. */
#pragma once

#include "broker/broker.h"
#include "service/keys.h"

/* With a @channel, the broker opens the file. */
int config_load(const char *path, struct broker_channel *channel, struct partial_options *draft,
		struct mmapd_error *err);

/* Applies @size bytes of @text, which messages call @path. */
int config_parse(const char *path, const char *text, size_t size, struct partial_options *draft,
		 struct mmapd_error *err);
