import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Short threads that each define a class, run it until it is compiled, and drop it. The classes are
 * all of one size, so they get one another's addresses. Thread "churn-N" runs only class GenN, from
 * lane N % 4: a stale name shows as numbers that disagree.
 */
class Churn {
    static final String TEMPLATE = "000000";

    static class Loader extends ClassLoader {
        Runnable define(String template, String number) throws ReflectiveOperationException {
            byte[] bytes = template.replace(TEMPLATE, number).getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static String readTemplate() throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (InputStream in = Churn.class.getResourceAsStream("Gen" + TEMPLATE + ".class")) {
            for (int b; (b = in.read()) >= 0; ) bytes.write(b);
        }
        return bytes.toString("ISO-8859-1");
    }

    static void lane0(Runnable work) { work.run(); }
    static void lane1(Runnable work) { work.run(); }
    static void lane2(Runnable work) { work.run(); }
    static void lane3(Runnable work) { work.run(); }

    static class Worker extends Thread {
        final int number;
        final Runnable work;

        Worker(String template, int number) throws ReflectiveOperationException {
            super("churn-" + number);
            this.number = number;
            work = new Loader().define(template, Integer.toString(number));
        }

        @Override
        public void run() {
            // Most are over before a profiler looks; some outlast several collections.
            long end = System.nanoTime() + (number % 9 == 0 ? 400_000_000 : 15_000_000);
            while (System.nanoTime() < end) {
                switch (number % 4) {
                    case 0: lane0(work); break;
                    case 1: lane1(work); break;
                    case 2: lane2(work); break;
                    default: lane3(work);
                }
            }
        }
    }

    static void run() throws Exception {
        String template = readTemplate();
        for (int number = 100_000; Stacks.running(); number++) {
            Thread worker = new Worker(template, number);
            worker.start();
            worker.join(20);
            worker = null;
            // Spells of constant unloading, and quiet ones.
            if (number % 64 < 32) System.gc();
            if (number == 100_010) Stacks.ready();
        }
    }
}
