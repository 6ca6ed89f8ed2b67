/*
 * java_name.h: the JVM's class and method names as Java reads, the same from every source.
 *
 *   shop/Cart$Line                 add             (I[Ljava/lang/String;)V
 *                                                      shop.Cart.Line.add(int, String[])
 *   shop/Cart                      <init>          ()V shop.Cart.Cart()
 *   shop/Cart                      lambda$total$1  ()V shop.Cart.total.lambda#1()
 *   shop/Cart$$Lambda$7+0x7f3c0e8  run             ()V shop.Cart$$Lambda.run()
 *
 * Any text is accepted, in UTF-8 or the JVM's modified UTF-8; what is not understood is copied.
 */
#pragma once

#include "base/slice.h"
#include "model/frame.h"

/** Longer names end in "...". */
#define JAVA_MAX_NAME 4096

/** Packages may be parted by slashes or dots. Without a descriptor, no parameters are shown. */
struct java_method_name {
	struct slice class_name, name, descriptor;
};

/**
 * The frame of @method: ->name, ->raw_name ("shop.Cart$Line.add"), and FRAME_LIBRARY for the JDK's
 * own packages or else FRAME_MANAGED as ->kind. Its strings last until @storage next changes.
 */
struct frame_text java_frame(struct buffer *storage, const struct java_method_name *method);

/** Append a class, which may be an array: "[Ljava/lang/String;" is "java.lang.String[]". */
void java_class_name(struct buffer *out, struct slice class_name);

/** Append a class as Class.getName() spells it. */
void java_raw_class_name(struct buffer *out, struct slice class_name);
