import java.util.Random;
import java.util.zip.Deflater;

/** Java whose stacks are known. Usage: Stacks MODE [ARGUMENT...]. It ends by itself in time. */
public class Stacks {
    static final long END = System.nanoTime() + Long.getLong("seconds", 150) * 1_000_000_000L;
    static volatile long sink;

    static boolean running() {
        return System.nanoTime() < END;
    }

    static void ready() {
        System.out.println("ready");
    }

    public static void main(String[] args) throws Throwable {
        switch (args[0]) {
            case "split": Split.run(args.length > 1 ? 1000 : 100_000); break;
            case "inlined": Inlined.run(); break;
            case "plain": Plain.run(); break;
            case "calls": Calls.run(); break;
            case "library": Library.run(); break;
            case "deep": Deep.run(Integer.parseInt(args[1])); break;
            case "names": Names.run(); break;
            case "moving": Moving.run(); break;
            case "churn": Churn.run(); break;
            case "deoptimize": Deoptimize.run(); break;
            case "recompile": Recompile.run(); break;
            case "jni": Jni.run(args[1]); break;
            case "javac": Javac.run(args[1], args[2], Long.parseLong(args[3])); break;
            case "virtual": Class.forName("Virtual").getDeclaredMethod("run").invoke(null); break;
            default: throw new IllegalArgumentException(args[0]);
        }
    }
}

/** The same loop three times, for 70, 20 and 10% of the time, all inlined into round(). */
class Split {
    static long seventy(long x, int n) {
        for (int i = 0; i < n; i++) x = x * x ^ i; // line: seventy
        return x;
    }

    static long twenty(long x, int n) {
        for (int i = 0; i < n; i++) x = x * x ^ i; // line: twenty
        return x;
    }

    static long ten(long x, int n) {
        for (int i = 0; i < n; i++) x = x * x ^ i; // line: ten
        return x;
    }

    static long round(long x, int n) {
        x = seventy(x, 7 * n); // line: round
        x = twenty(x, 2 * n);
        return ten(x, n);
    }

    static void run(int warmUp) {
        for (int i = 0; Stacks.running(); i++) {
            Stacks.sink = round(Stacks.sink, i < warmUp ? 20 : 5000);
            if (i == warmUp + 200) Stacks.ready();
        }
    }
}

/** Nearly all the time is in a method that calls nothing, so nothing can be misplaced. */
class Plain {
    static long spin(long x, int n) {
        for (int i = 0; i < n; i++) x = x * x + i;
        return x;
    }

    static void run() {
        for (int i = 0; Stacks.running(); i++) {
            Stacks.sink = spin(Stacks.sink, i < 50_000 ? 100 : 1_000_000);
            if (i == 50_100) Stacks.ready();
        }
    }
}

/** Tiny methods, so that most samples fall in prologues, epilogues, adapters and dispatch stubs. */
class Calls {
    interface Shape { int area(int x); }
    abstract static class Base implements Shape { abstract int side(int x); }

    static class A extends Base {
        public int area(int x) { return leafA(x) + 1; }
        int side(int x) { return x + 1; }
    }

    static class B extends Base {
        public int area(int x) { return many(x, 1, 2, 3, 4, 5, 6, 7, 8, 9) + 2; }
        int side(int x) { return x + 2; }
    }

    static class C extends Base {
        public synchronized int area(int x) { return leafC(x) + 3; }
        int side(int x) { return x + 3; }
    }

    static class D extends Base {
        public int area(int x) {
            try {
                return thrower(x);
            } catch (IllegalStateException e) {
                return x;
            }
        }
        int side(int x) { return x + 4; }
    }

    static final IllegalStateException FAULT = new IllegalStateException();
    static final Base[] SHAPES = {new A(), new B(), new C(), new D()};

    static int leafA(int x) { return x * 3; }
    static int leafC(int x) { return x * 5; }

    static int many(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j) {
        return a + b + c + d + e + f + g + h + i + j;
    }

    static int thrower(int x) {
        if ((x & 255) == 3) throw FAULT;
        return x;
    }

    static int byInterface(Shape shape, int x) { return shape.area(x); }
    static int byClass(Base shape, int x) { return shape.side(x); }

    static int round() {
        int sum = 0;
        for (int i = 0; i < 1000; i++) sum += byInterface(SHAPES[i & 3], i) + byClass(SHAPES[i & 3], i);
        return sum;
    }

    static void run() {
        for (int i = 0; Stacks.running(); i++) {
            Stacks.sink = round();
            if (i == 1000) Stacks.ready();
        }
    }
}

/** Time outside Java: in JNI, in a stub, in the JVM on the way back to Java, and in the collector. */
class Library {
    static final byte[] INPUT = new byte[1 << 16], OUTPUT = new byte[1 << 17];
    static final Deflater DEFLATER = new Deflater();

    static void compress() {
        DEFLATER.reset();
        DEFLATER.setInput(INPUT);
        DEFLATER.finish();
        Stacks.sink = DEFLATER.deflate(OUTPUT);
    }

    static void copy(int size) {
        System.arraycopy(INPUT, 0, OUTPUT, 0, size);
    }

    static class Loader extends ClassLoader {
        @Override
        protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
            Stacks.sink = Plain.spin(Stacks.sink, 500_000);
            throw new ClassNotFoundException(name);
        }
    }

    static void callBack() {
        try {
            Class.forName("Absent", false, new Loader());
        } catch (ClassNotFoundException expected) {
            // The JVM has called the loader by now.
        }
    }

    static void run() {
        new Random(1).nextBytes(INPUT);
        for (int i = 0; Stacks.running(); i++) {
            compress();
            for (int k = 0; k < 500; k++) copy(INPUT.length - k);
            callBack();
            if (i % 8 == 0) System.gc();
            if (i == 100) Stacks.ready();
        }
    }
}

class Deep {
    static long descend(int depth) {
        return depth > 1 ? descend(depth - 1) + 1 : Plain.spin(Stacks.sink, 1_000_000);
    }

    static void run(int depth) {
        for (int i = 0; Stacks.running(); i++) {
            Stacks.sink = descend(depth);
            if (i == 100) Stacks.ready();
        }
    }
}

/** Names that the kernel's fifteen bytes cannot hold. One thread sleeps, and the others work. */
class Names {
    static class Worker extends Thread {
        final String name = "the subclass's own field";

        Worker(String name) { super(name); }

        @Override
        public void run() {
            while (Stacks.running()) Stacks.sink = new long[100].length + Plain.spin(1, 1000);
        }
    }

    static void nap() throws InterruptedException {
        Thread.sleep(150_000);
    }

    static void run() throws InterruptedException {
        new Worker("checkout-worker-with-a-long-name-1").start();
        new Worker("größe-of-the-latin-1-thread").start();
        new Worker("注文-処理-🧵-thread").start();
        Thread.currentThread().setName("renamed-main-that-sleeps");
        System.gc();
        Stacks.ready();
        nap();
    }
}

/**
 * Threads whose names the collector is nearly always moving, each to where another's lay. A long
 * list keeps it busy between mending the references to a name and moving that.
 */
class Moving {
    static Object[] list;

    static void work() {
        while (Stacks.running()) {
            Stacks.sink = Plain.spin(Stacks.sink, 200_000);
            java.util.concurrent.locks.LockSupport.parkNanos(10_000_000);
        }
    }

    static void run() throws InterruptedException {
        Thread[] threads = new Thread[40];
        for (int i = 0; i < threads.length; i++) (threads[i] = new Thread(Moving::work)).start();
        System.gc();
        for (int i = 0; i < 1_000_000; i++) list = new Object[] {list};
        for (int round = 0; Stacks.running(); round++) {
            for (int k = 0; k < threads.length; k++) {
                int i = (k + round) % threads.length;
                threads[i].setName("thread-with-the-moving-name-" + (100 + i));
            }
            System.gc();
            Thread.sleep(20);
            if (round == 3) Stacks.ready();
        }
    }
}

/** Compiled frames that are thrown away while they wait for a callee, which then runs for good. */
class Deoptimize {
    static class Only { int value() { return 1; } }
    static class Second extends Only { @Override int value() { return 2; } }

    static void inner(boolean last) throws Exception {
        if (!last) return;
        Class.forName("Deoptimize$Second");
        Stacks.ready();
        while (Stacks.running()) Stacks.sink = Plain.spin(Stacks.sink, 100_000);
    }

    static int middle(Only only, boolean last) throws Exception {
        inner(last);
        return only.value();
    }

    static int outer(Only only, boolean last) throws Exception {
        return middle(only, last) + 1;
    }

    static void run() throws Exception {
        Only only = new Only();
        for (int i = 0; i <= 100_000; i++) Stacks.sink += outer(only, i == 100_000);
    }
}

/** A library of the test's own making. */
class Jni {
    static native long spin(long x);

    static long call() {
        return spin(Stacks.sink) + 1;
    }

    static void run(String library) {
        System.load(library);
        for (int i = 0; Stacks.running(); i++) {
            Stacks.sink = call();
            if (i == 1000) Stacks.ready();
        }
    }
}
