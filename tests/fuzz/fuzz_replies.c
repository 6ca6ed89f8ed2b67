/*
 * What a runtime answers on its diagnostics socket and a JVM on its attach socket, and a JVM's file
 * of counters. We are our own target, and a thread gives the input to whoever connects.
 */
#include "base/fd.h"
#include "format/reader.h"
#include "fuzz.h"
#include "protocol/dotnet/endpoint.h"
#include "protocol/jvm/attach.h"
#include "protocol/jvm/flags.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#define TIMEOUT_NS (5 * NS_PER_S)
#define MAX_SIZE (100 * KIB) /* a socket takes this much without a reader */

static struct sockaddr_un address = { AF_UNIX };
static char folder[32] = "/tmp/hsperfdata_fuzzXXXXXX", counters[64];
static struct target *self;
static int listener, counters_fd;
static struct bytes answer;
static pthread_mutex_t answer_lock = PTHREAD_MUTEX_INITIALIZER;

static void *serve(void *unused)
{
	for (char request[KIB];;) {
		SCOPED(fd_close) int fd = accept(listener, NULL, NULL);

		if (recv(fd, request, sizeof(request), 0) <= 0)
			continue;
		pthread_mutex_lock(&answer_lock);
		send(fd, answer.data, answer.size, MSG_NOSIGNAL);
		pthread_mutex_unlock(&answer_lock);
	}
	return unused;
}

static void set_answer(struct bytes bytes)
{
	pthread_mutex_lock(&answer_lock);
	answer = bytes;
	pthread_mutex_unlock(&answer_lock);
}

static void remove_files(void)
{
	unlink(address.sun_path);
	unlink(counters);
	rmdir(folder);
}

static void start_serving(void)
{
	pthread_t thread;

	REQUIRE(mkdtemp(folder) && !target_open(getpid(), &self) && !atexit(remove_files));
	snprintf(counters, sizeof(counters), "%s/%d", folder, getpid());
	counters_fd = open(counters, O_RDWR | O_CREAT | O_EXCL, 0600);
	REQUIRE(mmap(NULL, 1, PROT_READ, MAP_SHARED, counters_fd, 0) != MAP_FAILED);
	snprintf(address.sun_path, sizeof(address.sun_path), "/tmp/.java_pid%d", getpid());
	listener = socket(AF_UNIX, SOCK_STREAM, 0);
	REQUIRE(!bind(listener, (struct sockaddr *)&address, sizeof(address)) &&
		!listen(listener, 1) && !pthread_create(&thread, NULL, serve, NULL));
}

static void greet_dotnet(void)
{
	SCOPED(endpoint_deinit) struct endpoint endpoint = ENDPOINT_INIT;
	struct runtime_greeting greeting;

	endpoint.path = mem_strdup(address.sun_path);
	if (!error_ignore(endpoint_greet(&endpoint, TIMEOUT_NS, &greeting)))
		REQUIRE(!greeting.version[strspn(greeting.version, "0123456789.")]);
}

static void command_jvm(void)
{
	SCOPED(buffer_deinit) struct buffer reply = { 0 };
	struct error *err = jvm_command(self, TIMEOUT_NS, &reply, "JFR.check");

	REQUIRE(!err || (err->kind != ERROR_TIMEOUT && !strchr(err->message, '\033')));
	error_destroy(err);
}

static void read_thread_dump(const uint8_t *data, size_t size)
{
	SCOPED(profile_drop) struct profile *profile = profile_create();

	profile_want(profile, SAMPLE_WALL, DETAIL_THREADS);
	SCOPED(reader_drop) struct reader *reader = thread_dump_format.create(profile);

	buffer_add(reader->input, data, size);
	error_ignore(reader->finish(reader, NULL));
}

static void read_counters(const uint8_t *data, size_t size)
{
	static struct mappings mappings;

	if (!mappings.list.count)
		REQUIRE(mappings_read(&mappings, self));
	fuzz_fill(counters_fd, data, size);
	jvm_attach_setting(self, &mappings);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!self)
		start_serving();
	set_answer((struct bytes){ data, MIN(size, MAX_SIZE) });
	greet_dotnet();
	command_jvm();
	set_answer((struct bytes){ 0 });
	read_thread_dump(data, size);
	read_counters(data, size);
	return 0;
}
