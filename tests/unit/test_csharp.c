#include "base/mem.h"
#include "base/text.h"
#include "runtime/dotnet/csharp.h"
#include "unit.h"

static char *render(const char *type, const char *name, const char *signature)
{
	struct dotnet_method_name method = { type, name, signature };
	struct buffer out = { 0 };

	csharp_stem(&out, &method);
	csharp_parameters(&out, &method);
	return buffer_take(&out);
}

static void expect(const char *type, const char *name, const char *signature, const char *expected)
{
	SCOPED(mem_drop) char *text = render(type, name, signature);

	assert_string_equal(text, expected);
}

static void expect_stem(const char *type, const char *name, const char *expected)
{
	SCOPED(mem_drop) char *whole = mem_printf("%s()", expected);

	expect(type, name, "void  ()", whole);
}

static void expect_parameters(const char *il, const char *expected)
{
	SCOPED(mem_drop) char *signature = mem_printf("instance void  (%s)", il);
	SCOPED(mem_drop) char *whole = mem_printf("A.M(%s)", expected);

	expect("A", "M", signature, whole);
}

TEST(plain_members)
{
	expect_stem("Shop.Cart+Line", "get_Price", "Shop.Cart.Line.get_Price");
	expect_stem("Shop.Cart", ".ctor", "Shop.Cart.Cart");
	expect_stem("Shop.Cart+Line", ".cctor", "Shop.Cart.Line.static Line");
	expect_stem("Program", "<Main>$", "Program.Main");
	expect_stem("Shop.<Cart>F1A2B__Helper", "Run", "Shop.Helper.Run");
	expect_stem("dynamicClass", "lambda_method7", "lambda_method7");
}

TEST(async_methods_and_iterators)
{
	expect_stem("Shop.Cart+<AddAsync>d__3", "MoveNext", "Shop.Cart.AddAsync");
	expect_stem("Shop.Cart+<Find>d__3`1[System.__Canon]", "MoveNext", "Shop.Cart.Find");
	expect_stem("Program+<<Main>$>d__0", "MoveNext", "Program.Main");
	expect_stem("Shop.Cart+<Items>d__2", "System.IDisposable.Dispose",
		    "Shop.Cart.Items.IDisposable.Dispose");
	expect_stem("Shop.Cart+Enumerator", "MoveNext", "Shop.Cart.Enumerator.MoveNext");
}

TEST(state_machines_name_their_origin)
{
	SCOPED(buffer_deinit) struct buffer out = { 0 };
	struct dotnet_method_name method = { "A+<System-IAsyncDisposable-DisposeAsync>d__4",
					     "SetStateMachine", "" };

	assert_false(csharp_state_machine_origin(&out, &method));
	method.name = "MoveNext";
	assert_true(csharp_state_machine_origin(&out, &method));
	assert_string_equal(buffer_text(&out), "System.IAsyncDisposable.DisposeAsync");
}

TEST(lambdas_and_local_functions)
{
	expect_stem("Shop.Cart+<>c", "<Total>b__7_1", "Shop.Cart.Total.lambda#1");
	expect_stem("Shop.Cart+<>c__DisplayClass7_0", "<Total>b__0", "Shop.Cart.Total.lambda#0");
	expect_stem("Shop.Cart+<>c", "<.ctor>b__1_0", "Shop.Cart.Cart.lambda#0");
	expect_stem("Shop.Cart+<>c+<<Total>b__7_2>d", "MoveNext", "Shop.Cart.Total.lambda#2");
	expect_stem("Shop.Cart+<>c+<<-ctor>b__1_0>d", "MoveNext", "Shop.Cart.Cart.lambda#0");
	expect_stem("Shop.Cart", "<Total>g__Round|7_0", "Shop.Cart.Total.Round");
	expect_stem("Shop.Cart+<<Total>g__Fetch|7_0>d", "MoveNext", "Shop.Cart.Total.Fetch");
	expect_stem("Program+<>c", "<<Main>$>b__0_3", "Program.Main.lambda#3");
}

TEST(explicit_interfaces)
{
	expect_stem("Shop.Cart", "System.Collections.Generic.IEnumerable<Shop.Line>.GetEnumerator",
		    "Shop.Cart.IEnumerable.GetEnumerator");
	expect_stem("Shop.Cart+<System-IAsyncDisposable-DisposeAsync>d__4", "MoveNext",
		    "Shop.Cart.IAsyncDisposable.DisposeAsync");
}

TEST(dashes_in_other_languages_stay)
{
	expect_stem("Program", "loop@12-3", "Program.loop@12-3");
	expect_stem("Tests", "adds-two-numbers", "Tests.adds-two-numbers");
}

TEST(generics)
{
	expect("Shop.Cache`2[System.Int32,System.__Canon]", ".ctor", "instance void  (!0,!1[])",
	       "Shop.Cache<int, T2>.Cache(int, T2[])");
	expect("A`1+B`1[System.__Canon,N.Pair`2[System.Byte,System.__Canon][]]", "M", "void  ()",
	       "A<T1>.B<Pair<byte, T2>[]>.M()");
	expect("A", "Map", "generic !!1  (!!0,class System.Func`2<!!0,!!1>)",
	       "A.Map<T1, T2>(T1, Func<T1, T2>)");
	expect("Box`1[System.__Canon]", "Work", "instance generic void  (!0,!!0)",
	       "Box<T>.Work<U>(T, U)");
}

TEST(parameters)
{
	expect_parameters("int32,unsigned int8[],class System.String", "int, byte[], string");
	expect_parameters("float64&,int,wchar**,int32[,]", "ref double, nint, char**, int[,]");
	expect_parameters("value class System.Nullable`1<int64>", "long?");
	expect_parameters("value class System.ValueTuple`2<bool,class N.Outer+Inner>",
			  "(bool, Outer.Inner)");
	expect_parameters("required_modifier System.Runtime.InteropServices.InAttribute int32&",
			  "ref int");
	expect_parameters("fnptr void(int32,int32),pMT: 0x7f00", "delegate*, ?");
	expect_parameters("float64,value class <>c__DisplayClass24_0&", "double");
	expect("A", "M", "", "A.M()");
}

static void expect_bounded(const char *type, const char *name, const char *signature)
{
	SCOPED(mem_drop) char *text = render(type, name, signature);
	SCOPED(mem_drop) char *clean = text_clean_copy(text);

	assert_in_range(strlen(text), 1, CSHARP_MAX_NAME);
	assert_string_equal(text, clean); /* no character was cut in two */
}

static const char *const pieces[] = {
	"<",
	">",
	"[",
	"]",
	"(",
	")",
	",",
	"+",
	".",
	"`1",
	"`99",
	"!0",
	"!!",
	"9999",
	"&",
	"*",
	"-",
	"|",
	"<>c",
	"<M>",
	"d__1",
	"b__",
	"g__",
	".ctor",
	"class ",
	"A",
	"名",
	"MoveNext",
	"A`1[",
	"A`1<",
	"F__",
	" ",
	"System.__Canon",
	"System.Nullable`1<",
	"required_modifier ",
};

TEST(long_and_deep_names_are_cut)
{
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		SCOPED(buffer_deinit) struct buffer text = { 0 };

		for (int copies = 0; copies < 10000; copies++)
			buffer_add_text(&text, pieces[i]);
		SCOPED(mem_drop) char *signature = mem_printf("void  (%s)", buffer_text(&text));

		expect_bounded(buffer_text(&text), "M", signature);
		expect_bounded("AB", buffer_text(&text), buffer_text(&text));
	}
}

static char *random_name(uint64_t *seed)
{
	struct buffer text = { 0 };

	for (uint32_t count = random_below(seed, 14); count--;)
		buffer_add_text(&text, pieces[random_below(seed, ARRAY_SIZE(pieces))]);
	/* Of exactly its size, so that a sanitizer sees any read past the end. */
	char *name = mem_strdup(buffer_text(&text));
	buffer_deinit(&text);
	return name;
}

TEST(any_text_is_accepted)
{
	uint64_t seed = 1;

	for (int i = 0; i < 30000; i++) {
		SCOPED(mem_drop) char *type = random_name(&seed);
		SCOPED(mem_drop) char *name = random_name(&seed);
		SCOPED(mem_drop) char *list = random_name(&seed);
		SCOPED(mem_drop) char *signature = mem_printf(i % 4 ? "(%s)" : "%s", list);

		expect_bounded(type, name, signature);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(plain_members),
		cmocka_unit_test(async_methods_and_iterators),
		cmocka_unit_test(state_machines_name_their_origin),
		cmocka_unit_test(lambdas_and_local_functions),
		cmocka_unit_test(explicit_interfaces),
		cmocka_unit_test(dashes_in_other_languages_stay),
		cmocka_unit_test(generics),
		cmocka_unit_test(parameters),
		cmocka_unit_test(long_and_deep_names_are_cut),
		cmocka_unit_test(any_text_is_accepted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
