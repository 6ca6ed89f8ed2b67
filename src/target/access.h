/*
 * access.h: a target's files and sockets, across pid, mount and user namespaces.
 *
 * We are often root and the target is not trusted. Its paths are resolved inside its own root,
 * whatever links they hold, and only regular files are ever opened, so no FIFO or device can block
 * us. Where we are refused but may take the target's uid and gid, a child process does that and
 * hands the descriptor back; our own ids never change. Only the last few functions change anything.
 *
 * Failures are -1 or false, with errno set.
 */
#pragma once

#include "target/target.h"

/** Returns a descriptor. It may run in a child process, so its other results are lost. */
typedef int target_opener(const struct target *target, const void *argument);

/** Run @opener as ourselves; and if that is refused, as the target. */
int target_acquire(const struct target *target, target_opener *opener, const void *argument);

/** Run @opener as the target if we may become it, else as ourselves. It may use @kept_fd. */
int target_acquire_as_user(const struct target *target, target_opener *opener, const void *argument,
			   int kept_fd);

/** For openers: an O_PATH descriptor of @path, as the target would resolve it. */
int target_resolve(const struct target *target, const char *path);

/** target_resolve() through target_acquire(). */
int target_open_path(const struct target *target, const char *path);

/** The regular file at the target's @path, for reading. Others, and those of /proc and /sys, are
 * ENXIO. */
int target_open_file(const struct target *target, const char *path);

/** Replace @out with the first @limit bytes of that file, as a C string. */
bool target_read_file(const struct target *target, const char *path, size_t limit,
		      struct buffer *out);

/** The regular file that the entry @name of the target's /proc folder is, or links to. */
int target_open_proc(const struct target *target, const char *name);

/** Replace @out with such a file's text. */
bool target_read_proc(const struct target *target, const char *name, struct buffer *out);

/** The value of a variable that the target started with, or NULL. The caller frees it. */
char *target_getenv(const struct target *target, const char *name);

/** The target's temporary folder, as it names it. The caller frees it. */
char *target_tmpdir(const struct target *target);

/**
 * Connect to the Unix socket that the O_PATH descriptor @path_fd stands for, so that its path may
 * be of any length. The result does not block.
 */
int socket_connect(int path_fd);

/** The pid at the other end of @socket; 0 if it is in a pid namespace that we cannot see. */
pid_t socket_peer(int socket);

/*
 * These act as the target's user wherever we may become it. A @folder is a descriptor from
 * target_open_path(), and still serves once the process has ended. A @name has no slash, and is
 * never followed if it is a link.
 */

/** The regular file @name, or the folder itself if that is ".", for reading. */
int target_open_in(const struct target *target, int folder, const char *name);

/** socket_connect() for a server that asks who its client is. */
int target_connect_as_user(const struct target *target, int path_fd);

/** Create a file that only the target's user can read. Fails if the name exists. */
bool target_create_file(const struct target *target, int folder, const char *name,
			const char *text);
bool target_remove_file(const struct target *target, int folder, const char *name);

/** The caller has proven that the target expects this signal. */
bool target_signal(const struct target *target, int number);
