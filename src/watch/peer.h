/* peer.h: who is at the other end of a TCP connection on loopback. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/** Fails if no process in our network namespace has the other end of @socket open. */
bool peer_find_user(int socket, uid_t *user_out);
