/* For OTLP, see docs/specification.md of opentelemetry-proto, and its exporters' variables. */
#include "watch/receiver.h"

#include "base/library.h"
#include "base/protobuf.h"
#include "base/text.h"
#include "base/units.h"
#include "version.h"
#include "watch/push_request.h"
#include "watch/secret.h"

#include <errno.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#define PYROSCOPE_ROUTE "/push.v1.PusherService/Push"
#define OTLP_ROUTE "/v1development/profiles"
#define TIMEOUT_MS 30000
#define MAX_REPLY (64 * KIB)
#define MAX_REPLY_SHOWN 300
#define GZIP_WRAPPER 16

enum { RESPONSE_PARTIAL_SUCCESS = 1 };
enum { REPLY_REJECTED = 1, REPLY_MESSAGE }; /* the message is the same field of a Status */

struct receiver {
	const struct push_options *options;
	struct http_client *client;
	char *url;
	struct buffer headers; /* those that never change */
	bool compresses;
};

const char *receiver_otlp_setting(const char *name)
{
	SCOPED(mem_drop) char *own = mem_printf("OTEL_EXPORTER_OTLP_PROFILES_%s", name);
	SCOPED(mem_drop) char *common = mem_printf("OTEL_EXPORTER_OTLP_%s", name);
	const char *value = getenv(own);

	value = value && *value ? value : getenv(common);
	return value && *value ? value : NULL;
}

static const char *setting(const struct push_options *options, const char *name)
{
	return options->is_otlp ? receiver_otlp_setting(name) : NULL;
}

static struct http_options tls_files(const struct push_options *options)
{
	return (struct http_options){ options->ca_file ?: setting(options, "CERTIFICATE"),
				      setting(options, "CLIENT_CERTIFICATE"),
				      setting(options, "CLIENT_KEY") };
}

struct error *receiver_check(const struct push_options *options)
{
	SCOPED(secret_deinit) struct buffer secret = { 0 };
	const char *host = strstr(options->url, "://");
	struct http_options tls = tls_files(options);
	const char *files[] = { tls.ca_file, tls.certificate_file, tls.key_file };

	if (!SIDEFLAME_PUSHES)
		return library_absent("libcurl");
	if ((!text_starts_with(options->url, "http://") &&
	     !text_starts_with(options->url, "https://")) ||
	    !strcspn(host + 3, "/:") || strpbrk(host, "?# "))
		return error_create(
			ERROR_USAGE,
			options->is_otlp ?
				"--push-otlp takes an address such as http://collector:4318" :
				"--push takes an address such as http://pyroscope:4040");
	if (memchr(host, '@', 3 + strcspn(host + 3, "/")))
		return error_create(
			ERROR_USAGE,
			"every user can read a command line: put USER:PASSWORD in a file, for --push-auth");
	for (const char *c = options->tenant; c && *c; c++)
		if (*c <= ' ' || *c > '~')
			return error_create(ERROR_USAGE,
					    "--push-tenant takes ASCII with no spaces");
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		if (files[i] && access(files[i], R_OK))
			return error_os(errno, "cannot read %s", files[i]);
	return options->auth_file ? secret_read(options->auth_file, &secret) : NULL;
}

static void add_header(struct buffer *headers, const char *name, const char *value)
{
	buffer_printf(headers, "%s: %s", name, value);
	buffer_add_byte(headers, 0);
}

static bool has_control(const char *text)
{
	while ((unsigned char)*text >= ' ')
		text++;
	return *text;
}

/* They may hold a secret, so a fault is told by its place. */
static struct error *add_otlp_headers(struct receiver *r)
{
	SCOPED(mem_drop) char *list = mem_strdup(receiver_otlp_setting("HEADERS") ?: "");
	size_t place = 1;

	for (char *rest = list, *pair; (pair = strsep(&rest, ",")); place++) {
		const char *name = text_trim(strsep(&pair, "="));
		SCOPED(mem_drop)
		char *value = http_unescape(r->client, pair ? text_trim(pair) : "");

		if (!*name && !pair)
			continue;
		if (!*name || !pair || strpbrk(name, ": ") || has_control(name) ||
		    has_control(value))
			return error_create(ERROR_USAGE,
					    "entry %zu of OTEL_EXPORTER_OTLP_HEADERS is not "
					    "NAME=VALUE on one line",
					    place);
		add_header(&r->headers, name, value);
	}
	return NULL;
}

static struct error *prepare(struct receiver *r)
{
	const struct push_options *options = r->options;
	const char *route = options->is_otlp ? OTLP_ROUTE : PYROSCOPE_ROUTE;
	const char *timeout = setting(options, "TIMEOUT");
	const char *compression = setting(options, "COMPRESSION") ?: "none";
	struct http_options http = tls_files(options);
	uint64_t timeout_ms = TIMEOUT_MS;
	int length = (int)strlen(options->url) - text_ends_with(options->url, "/");

	r->url = options->is_exact || text_ends_with(options->url, route) ?
			 mem_strdup(options->url) :
			 mem_printf("%.*s%s", length, options->url, route);
	r->compresses = !strcasecmp(compression, "gzip");
	if (!r->compresses && strcasecmp(compression, "none") != 0)
		return error_create(ERROR_USAGE,
				    "OTEL_EXPORTER_OTLP_COMPRESSION takes gzip or none");
	if (timeout && !units_parse_number(timeout, 0, INT32_MAX, &timeout_ms))
		return error_create(ERROR_USAGE, "OTEL_EXPORTER_OTLP_TIMEOUT takes milliseconds");
	http.timeout_ns = timeout_ms * NS_PER_MS;
	TRY(http_client_open(&http, &r->client));

	add_header(&r->headers, "Content-Type",
		   options->is_otlp ? "application/x-protobuf" : "application/proto");
	if (options->tenant)
		add_header(&r->headers, "X-Scope-OrgID", options->tenant);
	if (r->compresses)
		add_header(&r->headers, "Content-Encoding", "gzip");
	if (options->is_otlp)
		return add_otlp_headers(r);
	add_header(&r->headers, "Connect-Protocol-Version", "1");
	return NULL;
}

struct error *receiver_open(const struct push_options *options, struct receiver **receiver_out)
{
	struct receiver *r = NEW(struct receiver);

	r->options = options;
	struct error *err = prepare(r);

	if (err)
		receiver_close(r);
	else
		*receiver_out = r;
	return err;
}

void receiver_close(struct receiver *receiver)
{
	if (!receiver)
		return;
	http_client_close(receiver->client);
	secret_deinit(&receiver->headers);
	free(receiver->url);
	free(receiver);
}

static struct error *gzip_in_place(struct buffer *bytes)
{
	SCOPED(buffer_deinit) struct buffer plain = *bytes;
	z_stream stream = { .next_in = (const Bytef *)plain.data, .avail_in = (uInt)plain.size };

	*bytes = (struct buffer){ 0 };
	if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_WRAPPER, 8,
			 Z_DEFAULT_STRATEGY))
		return error_os(ENOMEM, "cannot compress a profile");
	stream.avail_out = (uInt)deflateBound(&stream, plain.size);
	stream.next_out = (Bytef *)buffer_reserve(bytes, stream.avail_out);
	deflate(&stream, Z_FINISH);
	bytes->size = stream.total_out;
	deflateEnd(&stream);
	return NULL;
}

static bool take_reply(void *context, const char *data, size_t size)
{
	struct buffer *reply = context;

	buffer_add(reply, data, MIN(size, MAX_REPLY - reply->size));
	return true;
}

/* Replace an OTLP @reply with its text. Returns whether it says that profiles were rejected. */
static bool unwrap_reply(struct buffer *reply, bool is_success)
{
	struct cursor c = cursor_over(reply->data, reply->size);
	struct protobuf_field field;
	bool has_rejected = false;

	if (is_success && protobuf_next(&c, &field) && field.number == RESPONSE_PARTIAL_SUCCESS)
		c = field.bytes;
	while (protobuf_next(&c, &field)) {
		has_rejected |= is_success && field.number == REPLY_REJECTED && field.value;
		if (field.number == REPLY_MESSAGE && field.bytes.data) {
			reply->size = cursor_left(&field.bytes);
			memmove(reply->data, field.bytes.data + field.bytes.pos, reply->size);
			return has_rejected;
		}
	}
	/* What is no message is a proxy's text, and stays. */
	if (!c.problem)
		reply->size = 0;
	return has_rejected && !c.problem;
}

static struct error *judge(const struct receiver *r, long status, struct buffer *reply)
{
	bool is_success = status / 100 == 2;
	bool is_invalid = (r->options->is_otlp && unwrap_reply(reply, is_success)) ||
			  status == 400 || status == 413 || status == 422;

	if (is_success && !is_invalid)
		return NULL;
	reply->size = MIN(reply->size, MAX_REPLY_SHOWN);
	return error_create(is_invalid ? ERROR_BAD_INPUT : ERROR_REFUSED, "status %ld%s%s%s",
			    status, is_success ? ", but rejected" : "", reply->size ? ": " : "",
			    text_trim(buffer_text(reply)));
}

struct error *receiver_post(struct receiver *r, const struct buffer *request,
			    struct http_response *response_out)
{
	SCOPED(secret_deinit) struct buffer secret = { 0 };
	SCOPED(secret_deinit) struct buffer headers = { 0 };
	SCOPED(buffer_deinit) struct buffer converted = { 0 };
	SCOPED(buffer_deinit) struct buffer reply = { 0 };
	struct http_request post = { r->url, r->options->is_otlp ? &converted : request, &headers,
				     .receive = take_reply, .context = &reply };

	*response_out = (struct http_response){ 0 };
	if (r->options->auth_file)
		TRY(secret_read(r->options->auth_file, &secret));
	if (r->options->is_otlp)
		TRY(push_request_to_otlp(request, &converted));
	if (r->compresses)
		TRY(gzip_in_place(&converted));
	buffer_add(&headers, r->headers.data, r->headers.size);
	if (strchr(buffer_text(&secret), ':')) {
		post.credentials = secret.data;
	} else if (secret.size) {
		buffer_add_text(&headers, "Authorization: Bearer ");
		buffer_add(&headers, secret.data, secret.size + 1);
	}
	TRY(http_send(r->client, &post, response_out));
	return judge(r, response_out->status, &reply);
}
