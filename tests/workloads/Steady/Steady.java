import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;

/** Allocates beside a large live set, and prints the time and the JVM's count of bytes. */
public class Steady {
    static final Object[] LIVE = new Object[1000000];
    static volatile Object kept;

    public static void main(String[] args) throws InterruptedException {
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        for (int i = 0; i < LIVE.length; i++) {
            LIVE[i] = new Object[] {new int[2]};
        }
        System.out.println("ready");
        for (int round = 0; ; round++) {
            for (int i = 0; i < 1000; i++) {
                kept = new byte[1000];
            }
            Thread.sleep(2);
            if (round % 10 == 0) {
                long bytes = threads.getThreadAllocatedBytes(Thread.currentThread().getId());
                System.out.println(System.currentTimeMillis() + " " + bytes);
            }
        }
    }
}
