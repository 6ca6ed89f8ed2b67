#include "base/command.h"
#include "base/mem.h"
#include "unit.h"

static void assert_line(const char *line, const char *expected)
{
	SCOPED(mem_drop) char *summary = command_summarize_line(line);
	SCOPED(mem_drop) char *again = command_summarize_line(summary);

	assert_string_equal(summary, expected);
	assert_string_equal(again, expected);
}

/* Words are separated by "|". */
static void assert_words(const char *text, const char *expected)
{
	SCOPED(buffer_deinit) struct buffer words = { 0 };

	for (const char *c = text; *c; c++)
		buffer_add_byte(&words, *c == '|' ? 0 : (uint8_t)*c);
	buffer_add_byte(&words, 0);
	SCOPED(mem_drop) char *summary = command_summarize(&words);

	assert_string_equal(summary, expected);
}

TEST(words_keep_the_program_and_its_application)
{
	assert_words("java|-Dpw=a b|-cp|x.jar|Main|pw", "java Main");
	assert_words("java|-jar|shop.jar|pw", "java shop.jar");
	assert_words("java|--module=shop/shop.Main|pw", "java shop/shop.Main");
	assert_words("java|@options|com.shop.Main|pw", "java com.shop.Main");
	assert_words("java|@all|Hunter2", "java");
	assert_words("dotnet|exec|--depsfile|x.json|/my app/Shop.dll|pw",
		     "dotnet /my app/Shop.dll");
	assert_words("mono-sgen|--debug|Shop.exe|pw.dll", "mono-sgen Shop.exe");
	assert_words("/app/Shop|pw.dll", "/app/Shop");
	assert_words("worker --password pw", "worker");
	assert_words("", "");
}

TEST(a_line_keeps_only_what_cannot_be_an_argument)
{
	assert_line("java -Dpw=correct horse Main", "java");
	assert_line("java -Dpw=x com.shop.Main pw", "java com.shop.Main");
	assert_line("java -Dpw=x -jar shop.jar pw", "java shop.jar");
	assert_line("com.shop.Main pw", "com.shop.Main");
	assert_line("/app/Shop /app/Shop.dll pw   ", "/app/Shop /app/Shop.dll");
	assert_line("\"C:\\Program Files\\dotnet.exe\" \"a b.dll\" pw",
		    "\"C:\\Program Files\\dotnet.exe\" \"a b.dll\"");
	assert_line("\"Shop pw", "\"Shop");
	assert_line("", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(words_keep_the_program_and_its_application),
		cmocka_unit_test(a_line_keeps_only_what_cannot_be_an_argument),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
