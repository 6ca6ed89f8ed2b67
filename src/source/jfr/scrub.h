/*
 * scrub.h: take a JVM's environment, properties and arguments out of a chunk that it has written.
 */
#pragma once

#include "base/util.h"

/** The events that hold nothing but such values, without "jdk."; NULL ends the list. */
extern const char *const jfr_secret_events[];

/**
 * Remove those events from the whole chunk at @data, and all arguments but the main class from
 * jdk.JVMInformation. Returns the chunk's new size; or 0 if it is damaged, and so may still hold
 * any.
 */
size_t jfr_scrub(uint8_t *data, size_t size);
