#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far beyond any real request, and far enough from overflow to be added to a clock. */
#define MAX_QUANTITY 1e18

struct unit {
	const char *suffix;
	double factor;
};

static const struct unit time_units[] = {
	{ "ns", 1 },   { "us", 1e3 },	{ "ms", 1e6 },	 { "s", 1e9 },
	{ "m", 60e9 }, { "min", 60e9 }, { "h", 3600e9 }, { "d", 86400e9 },
};

/* Digits with an optional fraction: strtod() alone would take "nan", "0x10" and "1e9" too. */
static const char *take_decimal(const char *text, double *value_out)
{
	size_t length = strspn(text, "0123456789.");
	char *end;

	*value_out = strtod(text, &end);
	return length && end == text + length ? end : NULL;
}

static bool store(double value, uint64_t *value_out)
{
	if (value > MAX_QUANTITY)
		return false;
	*value_out = (uint64_t)(value + 0.5);
	return true;
}

static bool parse_scaled(const char *text, const struct unit *units, size_t count, double bare,
			 uint64_t *value_out)
{
	double value;
	const char *suffix = take_decimal(text, &value);

	if (!suffix)
		return false;
	if (!*suffix)
		return store(value * bare, value_out);
	for (size_t i = 0; i < count; i++)
		if (!strcasecmp(suffix, units[i].suffix))
			return store(value * units[i].factor, value_out);
	return false;
}

bool units_parse_duration(const char *text, uint64_t *ns_out)
{
	static const double seconds_in[] = { 1, 60, 3600, 86400 };
	size_t colons = 0;
	double seconds = 0;

	for (const char *at = text; *at; at++)
		colons += *at == ':';
	if (!colons)
		return parse_scaled(text, time_units, ARRAY_SIZE(time_units), 1e9, ns_out);
	/* Two fields are mm:ss to some and hh:mm to dotnet-trace. */
	if (colons == 1 || colons >= ARRAY_SIZE(seconds_in))
		return false;
	for (size_t place = colons + 1; place--; text++) {
		double value;

		text = take_decimal(text, &value);
		if (!text || *text != (place ? ':' : '\0'))
			return false;
		seconds += value * seconds_in[place];
	}
	return store(seconds * 1e9, ns_out);
}

bool units_parse_interval(const char *text, uint64_t *ns_out)
{
	double value;
	const char *suffix = take_decimal(text, &value);

	if (!suffix || value <= 0)
		return false;
	if (!strcasecmp(suffix, "hz"))
		return store(1e9 / value, ns_out) && *ns_out;
	if (!strcasecmp(suffix, "khz"))
		return store(1e6 / value, ns_out) && *ns_out;
	return parse_scaled(text, time_units, ARRAY_SIZE(time_units), 1, ns_out) && *ns_out;
}

bool units_parse_size(const char *text, uint64_t *bytes_out)
{
	static const struct unit units[] = {
		{ "b", 1 },	   { "k", 1e3 }, { "kb", 1e3 }, { "ki", 0x1p10 },
		{ "kib", 0x1p10 }, { "m", 1e6 }, { "mb", 1e6 }, { "mi", 0x1p20 },
		{ "mib", 0x1p20 }, { "g", 1e9 }, { "gb", 1e9 }, { "gi", 0x1p30 },
		{ "gib", 0x1p30 },
	};

	return parse_scaled(text, units, ARRAY_SIZE(units), 1, bytes_out);
}

bool units_parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *value_out)
{
	char *end;

	errno = 0;
	uint64_t value = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || value < min || value > max)
		return false;
	*value_out = value;
	return true;
}

/* Three significant digits, in the largest of @count units that leaves at least one. */
static struct label scaled(uint64_t amount, const char *const *names, size_t count)
{
	double value = (double)amount;
	struct label label;
	size_t unit = 0;

	for (; value >= 999.5 && unit + 1 < count; unit++)
		value /= 1000;
	int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
	snprintf(label.text, sizeof(label.text), "%.*f %s", decimals, value, names[unit]);
	return label;
}

bool units_parse_address(const char *text, uint64_t *address_out)
{
	text += strncasecmp(text, "0x", 2) ? 0 : 2;
	size_t digits = strspn(text, "0123456789abcdefABCDEF");
	uint64_t address = strtoull(text, NULL, 16);

	if (text[digits] || digits > 2 * sizeof(address) || !address)
		return false;
	*address_out = address;
	return true;
}

struct label units_time(uint64_t ns)
{
	static const char *const names[] = { "ns", "us", "ms", "s" };

	return scaled(ns, names, ARRAY_SIZE(names));
}

struct label units_size(uint64_t bytes)
{
	static const char *const names[] = { "B", "kB", "MB", "GB", "TB" };

	return scaled(bytes, names, ARRAY_SIZE(names));
}

struct label units_count(uint64_t count)
{
	struct label label = { { 0 } };
	char digits[24], *at = label.text;
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return label;
}
