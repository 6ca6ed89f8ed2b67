"""Random programs in C, C# and Java whose call graph is known, with frames of every shape."""

import random
import re
from dataclasses import dataclass

LAYERS, WIDTH = 6, 7

# $a and $b are calls of two functions of the next layer, and $self one of the function itself.
# No call is a tail call, since a compiler may rightly leave no frame for that.
MIX = "x ^= x << 13; x ^= x >> 7; x ^= x << 17;"
EITHER = "x = (x & 64) == 0 ? $a + 1 : $b + 2;"
BODIES = {
    "bare": "return $a + 1;",
    "branch": f"{EITHER} return x;",
    "busy": f"for (int i = 0; i < 40; i++) {{ {MIX} }} {EITHER} return x;",
    # Long enough for on-stack replacement. The first call leaves stale frames on the stack.
    "loop": f"for (int i = 0; i < 2500; i++) {{ {MIX} if (i % 1200 == 0) {EITHER} }} return x;",
    "registers": "long p = x * 3, q = x >> 5, r = x ^ 77, s = x * x;"
    f"{EITHER} return (x + p) * q + (x ^ r) * s;",
    "large": f"$array(700) a[(int)(x & 511)] = x; {EITHER} return x + a[(int)(x & 255)];",
    "variable": f"$array((int)(x & 63) + 9) a[3] = x; {EITHER} return x + a[(int)(x & 7)];",
    "recursive": "return (x & 3) == 0 ? $a + 1 : $self * (x | 1) ^ 5;",
    "cleanup": "$try { x = $a; } $finally { x += $b; } return x;",
    # Most of the time goes to entering and leaving a handler.
    "cleanups": "for (int i = 0; i < 400; i++) { $try { x += i; } $finally { x ^= x >> 9; } }"
    "return $a + 1;",
    "rescue": "$try { if ((x & 0xf00) == 0) x = Fail(x); x = $a; }$catch { x = $b; } return x + 1;",
    "guarded loop": f"$try {{ for (int i = 0; i < 2500; i++) {{ {MIX} }} x = $a; }}"
    "$finally { x += $b; } return x;",
}
LEAVES = ["return x * 25214903917L + 11;", f"for (int i = 0; i < 300; i++) {{ {MIX} }} return x;"]


@dataclass
class Language:
    function: str
    program: str
    words: dict


C = Language(
    "__attribute__((noipa)) static long {name}(long x) {{ {body} }}",
    """#include <stdio.h>
    __attribute__((noipa)) static long Fail(long x) { return x + 1; }
    $functions
    int main(void) { puts("ready"); fflush(stdout); long x = 1; for (long n = 0;; n++) $round }""",
    {
        "$array(700)": "volatile long a[700];",
        "$array((int)(x & 63) + 9)": "volatile long a[(x & 63) + 9];",
        "$try": "",
        "$finally": "",
        "$catch": "if (x & 1)",
    },
)
CSHARP = Language(
    "[MethodImpl(MethodImplOptions.NoInlining)] static long {name}(long x) {{ {body} }}",
    """using System; using System.Runtime.CompilerServices;
    static unsafe class Graph {
    struct Large { public fixed long Items[700]; }
    [MethodImpl(MethodImplOptions.NoInlining)] static long Fail(long x) { throw new Exception(); }
    $functions
    static void Main() { Console.WriteLine("ready"); long x = 1; for (long n = 0;; n++) $round }
    }""",
    {
        "$array(700)": "var large = new Large(); long* a = large.Items;",
        "$array((int)(x & 63) + 9)": "long* a = stackalloc long[(int)(x & 63) + 9];",
        "$try": "try",
        "$finally": "finally",
        "$catch": "catch (Exception)",
    },
)
JAVA = Language(
    "static long {name}(long x) {{ {body} }}",
    """public class Graph {
    static long Fail(long x) { throw new IllegalStateException(); }
    $functions
    public static void main(String[] arguments) {
    System.out.println("ready"); long x = 1; for (long n = 0;; n++) $round }
    }""",
    {
        "$array(700)": "long[] a = new long[700];",
        "$array((int)(x & 63) + 9)": "long[] a = new long[(int)(x & 63) + 9];",
        "$try": "try",
        "$finally": "finally",
        "$catch": "catch (IllegalStateException e)",
    },
)


class CallGraph:
    """Its `edges` are the pairs of a caller and a function that it calls. The root is "main"."""

    def __init__(self, seed):
        rng = random.Random(seed)
        layers = [[f"F{depth}x{i}" for i in range(WIDTH)] for depth in range(LAYERS)]
        self.first_layer = layers[0]
        self.edges = {("main", name) for name in layers[0]}
        self.bodies = {name: LEAVES[i % len(LEAVES)] for i, name in enumerate(layers[-1])}
        shapes = []
        for depth in reversed(range(LAYERS - 1)):
            callees = rng.sample(layers[depth + 1], WIDTH)
            for name, first in zip(layers[depth], callees, strict=True):
                shapes = shapes or rng.sample(list(BODIES.values()), len(BODIES))
                self.add(name, shapes.pop(), first, rng.choice(callees))

    def add(self, name, body, first, second):
        calls = {"$a": (first, "x"), "$b": (second, "x"), "$self": (name, "x - 1")}
        for word, (callee, argument) in calls.items():
            if word in body.replace("$array", ""):
                self.edges.add((name, callee))
            body = re.sub(rf"\{word}\b", f"{callee}({argument})", body)
        if "Fail" in body:
            self.edges.add((name, "Fail"))
        self.bodies[name] = body

    def source(self, language):
        functions = (language.function.format(name=n, body=b) for n, b in self.bodies.items())
        calls = "".join(f"x = {name}(x * 31 + n);" for name in self.first_layer)
        text = language.program.replace("$functions", "\n".join(functions))
        for word, meaning in {**language.words, "$round": f"{{ {calls} }}"}.items():
            text = text.replace(word, meaning)
        return text
