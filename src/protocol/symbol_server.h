/* symbol_server.h: download debug files and PDBs into a cache, for --fetch-symbols. */
#pragma once

#include "base/error.h"
#include "symbols/options.h"

struct symbol_server;

struct fetch_listener {
	/** @total is 0 while it is not known. */
	void (*progress)(const char *name, uint64_t done, uint64_t total);
	void (*notice)(bool is_warning, const char *text);
};

/**
 * Take the servers and the cache from the environment, and set ->fetch of @options. Nothing is sent
 * until that is called. Fails if libcurl or the cache cannot be used.
 */
MUST_CHECK struct error *symbol_server_open(const struct fetch_listener *listener,
					    struct symbol_options *options,
					    struct symbol_server **server_out);

/** Accepts NULL. */
void symbol_server_close(struct symbol_server *server);
