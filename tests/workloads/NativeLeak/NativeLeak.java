// For each line of input, leaks 30 MB of native memory beside 270 MB that is freed later.
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.reflect.Field;
import sun.misc.Unsafe;

public class NativeLeak {
    static final int SIZE = 1000;
    static final long[] held = new long[9 * 1000];
    static Unsafe unsafe;

    static void leak() {
        for (int i = 0; i < held.length / 9; i++) unsafe.allocateMemory(SIZE);
    }

    static void borrow() {
        for (int i = 0; i < held.length; i++) held[i] = unsafe.allocateMemory(SIZE);
    }

    static void mix() throws InterruptedException {
        for (int round = 0; round < 30; round++) {
            leak();
            borrow();
            Thread.sleep(round % 10 == 0 ? 250 : 50);
            for (long block : held) unsafe.freeMemory(block);
        }
    }

    public static void main(String[] args) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        while (input.readLine() != null) {
            mix();
            System.out.println("done");
        }
    }
}
