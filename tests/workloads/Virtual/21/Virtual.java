import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

/** Work on virtual threads. */
public class Virtual {
    static final ReentrantLock LOCK = new ReentrantLock();
    static volatile Object kept;

    static void allocate(int tasks, int buffers) {
        try (var executor = Executors.newVirtualThreadPerTaskExecutor()) {
            for (int task = 0; task < tasks; task++) {
                executor.execute(() -> {
                    for (int i = 0; i < buffers; i++) {
                        kept = new byte[1000];
                    }
                });
            }
        }
    }

    static void contend() {
        while (true) {
            LOCK.lock();
            try {
                Thread.sleep(20);
            } catch (InterruptedException e) {
                return;
            } finally {
                LOCK.unlock();
            }
        }
    }

    public static void main(String[] args) throws InterruptedException {
        if (args[0].equals("lock")) {
            for (int i = 0; i < 8; i++) {
                Thread.startVirtualThread(Virtual::contend);
            }
            System.out.println("ready");
            Thread.sleep(Long.MAX_VALUE);
        }
        // Each carrier has allocated far more before the recording than it will in it.
        allocate(16, 200000);
        System.out.println("ready");
        ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
        while (true) {
            allocate(40, 30);
            Thread.sleep(20);
            long bytes = threads.getTotalThreadAllocatedBytes();
            System.out.println(System.currentTimeMillis() + " " + bytes);
        }
    }
}
