/* Spells the JVM's internal names, which are in its "modified UTF-8", as Java's own tools do. */
#pragma once

#include "base/buffer.h"
#include "base/slice.h"

/* Such as com.shop.Cart.total. A hidden class loses what makes its name differ between runs. */
void hotspot_put_method_name(struct buffer *buffer, struct slice class_name, struct slice method);

/* Such as com/shop/Cart.java. Nothing if @file is empty. */
void hotspot_put_source(struct buffer *buffer, struct slice class_name, struct slice file);
