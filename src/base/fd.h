/* fd.h: whole reads and writes on descriptors. Failures are -1 or false, with errno set. */
#pragma once

#include "base/buffer.h"

#include <dirent.h>
#include <sys/types.h>

/** Close *@fd if it is open and set it to -1, keeping errno. Suits SCOPED(). */
void fd_close(int *fd);

/** Move a descriptor out of a SCOPED variable. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

bool fd_write_all(int fd, const void *data, size_t size);

/** Write the first @size bytes of the file @from to @to. */
bool fd_copy(int from, int to, uint64_t size);

/** Under sudo, make the user who ran it the owner of a file that we have created. */
void fd_give_to_invoker(int fd);

/** One read(), repeated if a signal interrupts it. */
ssize_t fd_read(int fd, void *data, size_t size);

/** Replace @out with at most @limit bytes from @fd, as a C string. -1 fails, keeping errno. */
bool fd_read_all(int fd, size_t limit, struct buffer *out);

/** fd_read_all() of a file that the kernel provides, @name being relative to @dir. */
bool fd_read_file(int dir, const char *name, struct buffer *out);

/** A small file of the kernel's that stays open between readings. All zeroes is a closed one. */
struct kept_file {
	int fd;
	bool is_open;
};

/** fd_read_file() in one system call. Anything but a regular file fails, and reads as empty. */
bool kept_file_read(struct kept_file *file, int dir, const char *name, struct buffer *out);
void kept_file_close(struct kept_file *file);

/** A new file with no name, in the first temporary folder that takes one, else in memory. */
int fd_scratch(void);

/** Send @size bytes as one message, with a copy of @fd unless that is -1. */
bool fd_send(int socket, int fd, const void *data, size_t size);

/** Receive a message of fd_send(). *@fd_out is -1 if it carried no descriptor. */
ssize_t fd_receive(int socket, void *data, size_t size, int *fd_out);

/** Allow as many descriptors as we may have. A command that we run must undo that first. */
void fd_raise_limit(void);
void fd_restore_limit(void);

/** Close every descriptor but the @count in @keep. */
void fd_close_others(const int *keep, size_t count);

/**
 * Open for reading what the O_PATH descriptor @path_fd stands for, and close that. Anything but a
 * regular file fails with ENXIO, without having been opened. Accepts -1.
 */
int fd_open_regular(int path_fd);

/** The folder @name in @dir, for readdir(); or NULL. */
DIR *fd_open_folder(int dir, const char *name);

/** For SCOPED(). Accepts NULL in *@folder. */
void fd_close_folder(DIR **folder);
