import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Field;
import sun.misc.Unsafe;

/** What Malloc.cs does, on the JVM. */
public class Malloc {
    static final int SIZE = 1000, NEW_BLOCKS = 2000, KEPT_TURNS = 400;
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static final Unsafe UNSAFE = unsafe();
    static long keptNs, newNs, hash;

    static Unsafe unsafe() {
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            return (Unsafe) field.get(null);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    static void use(long block) {
        long sum = hash;
        for (int at = 0; at < SIZE; at += 8) UNSAFE.putLong(block + at, sum + at);
        for (int at = 0; at < SIZE; at++) sum = sum * 31 + UNSAFE.getByte(block + at);
        hash = sum;
    }

    static void round(long kept) {
        long start = THREADS.getCurrentThreadCpuTime();
        for (int i = 0; i < KEPT_TURNS; i++) use(kept);
        long middle = THREADS.getCurrentThreadCpuTime();
        for (int i = 0; i < NEW_BLOCKS; i++) {
            long block = UNSAFE.allocateMemory(SIZE);
            use(block);
            UNSAFE.freeMemory(block);
        }
        long end = THREADS.getCurrentThreadCpuTime();
        synchronized (Malloc.class) {
            keptNs += middle - start;
            newNs += end - middle;
        }
    }

    public static void main(String[] args) throws Exception {
        long kept = UNSAFE.allocateMemory(SIZE);
        Thread worker = new Thread(() -> { while (true) round(kept); });
        worker.setDaemon(true);
        worker.start();
        System.out.println("ready");
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        while (input.readLine() != null) {
            synchronized (Malloc.class) {
                System.out.println(keptNs + " " + newNs);
            }
        }
    }
}
