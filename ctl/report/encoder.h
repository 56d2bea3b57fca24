/* Writes a report's data as JSON that can stand in a script element. web/data.js reads it. */
#pragma once

#include "base/buffer.h"
#include "report/report.h"

/* It starts zeroed. Running out of memory sets @out's @failed. */
struct encoder {
	struct buffer out;
	unsigned thrift;	  /* Each step halves the room for everything that can be cut. */
	struct profile functions; /* Those that the page needs, from all profiles. */
	struct buffer scratch;
};

void page_encoder_done(struct encoder *encoder);

/* Each of these brings the comma before it, where one is needed. */
void encode_open(struct encoder *encoder, char bracket);
void encode_key(struct encoder *encoder, const char *key);
void encode_number(struct encoder *encoder, int64_t number);
/* NULL is null. Controls and invalid UTF-8 become \xNN, and very long text is cut. */
void encode_text(struct encoder *encoder, const char *text);

void encode_close(struct encoder *encoder, char bracket);

/* The function's number on the page. */
uint32_t encoder_function(struct encoder *encoder, const char *name, const char *object);
