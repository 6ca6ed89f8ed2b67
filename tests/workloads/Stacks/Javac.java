import java.io.File;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Timer;
import java.util.TimerTask;
import javax.tools.ToolProvider;

/** Compiles a folder of the JDK's own sources, over and over, for some seconds of CPU time. */
class Javac {
    static void collect(File folder, List<String> files) {
        for (File file : folder.listFiles()) {
            if (file.isDirectory()) collect(file, files);
            else files.add(file.getPath());
        }
    }

    static void exitAfter(long seconds) {
        long id = Thread.currentThread().getId();
        new Timer(true).schedule(new TimerTask() {
            @Override
            public void run() {
                if (ManagementFactory.getThreadMXBean().getThreadCpuTime(id) > seconds * 1e9) System.exit(0);
            }
        }, 200, 200);
    }

    static void run(String sources, String output, long seconds) {
        List<String> args = new ArrayList<>(Arrays.asList("-nowarn", "-proc:none", "-d", output));
        args.add("-XDignore.symbol.file"); // The sources use classes that are internal to the JDK.
        if (!System.getProperty("java.version").startsWith("1."))
            args.addAll(Arrays.asList("--patch-module", "java.base=" + sources));
        collect(new File(sources), args);
        exitAfter(seconds);
        Stacks.ready();
        while (Stacks.running()) {
            if (ToolProvider.getSystemJavaCompiler().run(null, null, null, args.toArray(new String[0])) != 0)
                throw new IllegalStateException("the sources do not compile");
        }
    }
}
