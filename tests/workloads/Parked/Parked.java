import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;

/** Virtual threads whose time parked is known. */
public class Parked {
    static final AtomicLong LONG = new AtomicLong(), SHORT = new AtomicLong();
    static final ExecutorService EXECUTOR = Executors.newVirtualThreadPerTaskExecutor();
    static final Object MONITOR = new Object(), SIGNAL = new Object();
    static volatile Object kept;

    static void pause(int milliseconds) throws InterruptedException {
        Thread.sleep(milliseconds);
    }

    static void longWait(int milliseconds) throws InterruptedException {
        pause(milliseconds);
    }

    static void shortWait(int milliseconds) throws InterruptedException {
        pause(milliseconds);
    }

    // Each request has a thread of its own, and leaves garbage, so that GCs move the others.
    static Object request() throws InterruptedException {
        int unit = ThreadLocalRandom.current().nextInt(10, 31);
        long start = System.nanoTime();
        longWait(4 * unit);
        long middle = System.nanoTime();
        shortWait(unit);
        LONG.addAndGet(middle - start);
        SHORT.addAndGet(System.nanoTime() - middle);
        kept = new byte[100_000];
        return EXECUTOR.submit(Parked::request);
    }

    static Object enter() throws InterruptedException {
        new Semaphore(0).acquire();
        return null;
    }

    static Object accept() throws Exception {
        try (var server = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return server.accept();
        }
    }

    static Object expect() throws Exception {
        return new CompletableFuture<>().get();
    }

    static Object lock() {
        synchronized (MONITOR) {
            return kept;
        }
    }

    static Object listen() throws InterruptedException {
        synchronized (SIGNAL) {
            SIGNAL.wait();
        }
        return null;
    }

    static void start(int count, Callable<Object> task) throws InterruptedException {
        for (int i = 0; i < count; i++) {
            Thread thread = Thread.startVirtualThread(new FutureTask<>(task));
            while (thread.getState() == Thread.State.RUNNABLE) {
                Thread.sleep(1);
            }
        }
    }

    // A class a millisecond, for some seconds.
    static void loadClasses() {
        Path base = FileSystems.getFileSystem(URI.create("jrt:/")).getPath("/modules/java.base/java");
        try (Stream<Path> files = Files.walk(base)) {
            for (Path file : files.filter(path -> path.toString().endsWith(".class")).toList()) {
                String name = base.getParent().relativize(file).toString();
                Class.forName(name.replace(".class", "").replace('/', '.'), false, null);
                Thread.sleep(1);
            }
        } catch (IOException | ClassNotFoundException | InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws InterruptedException {
        synchronized (MONITOR) {
            if (args[0].equals("split")) {
                start(20, Parked::request);
            } else {
                start(2, Parked::enter);
                start(3, Parked::accept);
                start(4, Parked::expect);
                // Until then a monitor pins its thread to the carrier.
                if (Runtime.version().feature() >= 24) {
                    start(5, Parked::lock);
                    start(6, Parked::listen);
                }
            }
            if (args[0].equals("loading")) {
                new Thread(Parked::loadClasses).start();
            }
            Thread.sleep(500);
            System.out.println("ready");
            for (Scanner in = new Scanner(System.in); in.hasNextLine(); in.nextLine()) {
                System.out.println(LONG.get() + " " + SHORT.get());
            }
        }
    }
}
