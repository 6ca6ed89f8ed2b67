import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Idle, but for errands: the line "First 300" burns that many milliseconds of CPU time in First. */
public class Errand {
    static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();
    static volatile long sink;

    static long mix(long x) {
        for (int i = 0; i < 20000; i++) x = x * 6364136223846793005L + i;
        return x;
    }

    static void burn(int milliseconds) {
        long end = THREADS.getCurrentThreadCpuTime() + milliseconds * 1000000L;
        while (THREADS.getCurrentThreadCpuTime() < end)
            for (int i = 0; i < 10; i++) sink = mix(sink);
    }

    static void First(int milliseconds) {
        burn(milliseconds);
    }

    static void Second(int milliseconds) {
        burn(milliseconds);
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; System.out.println("done")) {
            String[] words = line.split(" ");
            if (words[0].equals("First")) First(Integer.parseInt(words[1]));
            else Second(Integer.parseInt(words[1]));
        }
    }
}
