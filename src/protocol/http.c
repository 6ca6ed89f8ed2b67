#include "protocol/http.h"

#include "base/library.h"
#include "base/mem.h"
#include "version.h"

#if SIDEFLAME_PUSHES
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#define CONNECT_TIMEOUT_S 10L
#define MAX_REDIRECTS 5L

/* debuginfod may have to unpack a package before it answers. */
#define STALL_TIMEOUT_S 90L
#define STALL_BYTES_PER_S 1024L

static struct {
	LIBRARY_POINTER(curl_easy_init);
	LIBRARY_POINTER(curl_easy_setopt);
	LIBRARY_POINTER(curl_easy_perform);
	LIBRARY_POINTER(curl_easy_getinfo);
	LIBRARY_POINTER(curl_easy_strerror);
	LIBRARY_POINTER(curl_easy_unescape);
	LIBRARY_POINTER(curl_easy_cleanup);
} api;

/* curl.h has macros of these names. */
#define SET(client, option, value) (api.curl_easy_setopt)((client)->curl, CURLOPT_##option, value)
#define GET(client, info, out) (api.curl_easy_getinfo)((client)->curl, CURLINFO_##info, out)

struct http_client {
	CURL *curl;
	char failure[CURL_ERROR_SIZE];
};

static size_t on_data(const char *data, size_t item_size, size_t count, void *context)
{
	const struct http_request *request = context;

	return request->receive(request->context, data, item_size * count) ? item_size * count : 0;
}

static int on_progress(void *context, curl_off_t total, curl_off_t done, curl_off_t to_send,
		       curl_off_t sent)
{
	const struct http_request *request = context;

	(void)to_send;
	(void)sent;
	return !request->progress(request->context, (uint64_t)done, (uint64_t)total);
}

struct error *http_client_open(const struct http_options *options, struct http_client **client_out)
{
	const struct library_function functions[] = {
		LIBRARY_FUNCTION(api, curl_easy_init),
		LIBRARY_FUNCTION(api, curl_easy_setopt),
		LIBRARY_FUNCTION(api, curl_easy_perform),
		LIBRARY_FUNCTION(api, curl_easy_getinfo),
		LIBRARY_FUNCTION(api, curl_easy_strerror),
		LIBRARY_FUNCTION(api, curl_easy_unescape),
		LIBRARY_FUNCTION(api, curl_easy_cleanup),
	};

	TRY(library_load((const char *[]){ "libcurl.so.4", "libcurl-gnutls.so.4", NULL }, functions,
			 ARRAY_SIZE(functions)));
	CURL *curl = api.curl_easy_init();

	if (!curl)
		return error_create(ERROR_FAILED, "libcurl cannot start");
	struct http_client *client = NEW(struct http_client);

	client->curl = curl;
	SET(client, USERAGENT, "sideflame/" SIDEFLAME_VERSION);
	SET(client, ERRORBUFFER, client->failure);
	SET(client, NOSIGNAL, 1L);
	SET(client, MAXREDIRS, MAX_REDIRECTS);
	SET(client, CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	SET(client, TIMEOUT_MS, (long)(options->timeout_ns / NS_PER_MS));
	SET(client, LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
	SET(client, LOW_SPEED_TIME, STALL_TIMEOUT_S);
	SET(client, WRITEFUNCTION, on_data);
	SET(client, XFERINFOFUNCTION, on_progress);
	SET(client, SSLCERT, options->certificate_file);
	SET(client, SSLKEY, options->key_file);
	if (options->ca_file) {
		SET(client, CAINFO, options->ca_file);
		SET(client, CAPATH, NULL);
	}
	*client_out = client;
	return NULL;
}

void http_client_close(struct http_client *client)
{
	if (client)
		api.curl_easy_cleanup(client->curl);
	free(client);
}

/* The list points into @headers. The caller frees it. */
static struct curl_slist *list_headers(const struct buffer *headers)
{
	VEC(struct curl_slist) list = { 0 };

	/* This one keeps libcurl from asking leave to send a body. */
	VEC_PUSH(&list, (struct curl_slist){ "Expect:" });
	for (size_t at = 0; headers && at < headers->size; at += strlen(headers->data + at) + 1)
		VEC_PUSH(&list, (struct curl_slist){ headers->data + at });
	for (size_t i = 1; i < list.count; i++)
		list.items[i - 1].next = &list.items[i];
	return list.items;
}

struct error *http_send(struct http_client *client, const struct http_request *request,
			struct http_response *response_out)
{
	SCOPED(mem_drop) struct curl_slist *headers = list_headers(request->headers);
	curl_off_t retry_after_s = 0;

	*response_out = (struct http_response){ 0 };
	if (SET(client, URL, request->url))
		return error_create(ERROR_FAILED, "libcurl does not take the address");
	SET(client, HTTPHEADER, headers);
	SET(client, USERPWD, request->credentials);
	SET(client, FOLLOWLOCATION, (long)!request->body);
	SET(client, FAILONERROR, (long)!request->body);
	SET(client, NOPROGRESS, (long)!request->progress);
	SET(client, WRITEDATA, request);
	SET(client, XFERINFODATA, request);
	SET(client, HTTPGET, 1L);
	if (request->body) {
		SET(client, POSTFIELDSIZE, (long)request->body->size);
		SET(client, POSTFIELDS, request->body->data);
	}
	CURLcode code = api.curl_easy_perform(client->curl);

	SET(client, HTTPHEADER, NULL);
	if (code == CURLE_ABORTED_BY_CALLBACK || code == CURLE_WRITE_ERROR)
		return error_create(ERROR_INTERRUPTED, "interrupted");
	/* The full text of these has times in it. */
	bool is_timed = code == CURLE_COULDNT_CONNECT || code == CURLE_OPERATION_TIMEDOUT;

	if (code && code != CURLE_HTTP_RETURNED_ERROR)
		return error_create(ERROR_FAILED, "%s",
				    *client->failure && !is_timed ? client->failure :
								    api.curl_easy_strerror(code));
	GET(client, RESPONSE_CODE, &response_out->status);
	GET(client, RETRY_AFTER, &retry_after_s);
	response_out->retry_after_ns = (uint64_t)MIN(MAX(retry_after_s, 0), INT32_MAX) * NS_PER_S;
	return NULL;
}

/* libcurl allocates with malloc(), since it has been given no other function. */
char *http_unescape(struct http_client *client, const char *text)
{
	return api.curl_easy_unescape(client->curl, text, 0, NULL) ?: mem_strdup("");
}
#else
struct error *http_client_open(const struct http_options *options, struct http_client **client_out)
{
	(void)options;
	(void)client_out;
	return library_absent("libcurl");
}

/* Without a client, the others are never reached. */
void http_client_close(struct http_client *client)
{
	(void)client;
}

struct error *http_send(struct http_client *client, const struct http_request *request,
			struct http_response *response_out)
{
	(void)client;
	(void)request;
	*response_out = (struct http_response){ 0 };
	return library_absent("libcurl");
}

char *http_unescape(struct http_client *client, const char *text)
{
	(void)client;
	return mem_strdup(text);
}
#endif
