/*
 * attach_check.h: whether a process will take SIGQUIT as a request to start its attach listener.
 * Any other process dies of it, and a JVM with attach disabled writes a thread dump to its log.
 */
#pragma once

#include "target/diagnosis.h"

/** HotSpot keeps its socket here whatever TMPDIR and java.io.tmpdir say. */
#define JVM_TMPDIR "/tmp"

/** The cause for which it is worth asking again soon. */
#define JVM_STARTING_CAUSE "starting"

/** Returns false if it is proven to, and can afford the listener; else true, having filled
 * @diagnosis. */
bool jvm_diagnose_signal(struct diagnosis *diagnosis, const struct target *target);

/** The JVM's installation lacks Flight Recorder, as far as its files tell. */
bool jvm_diagnose_installation(struct diagnosis *diagnosis, const struct target *target);
