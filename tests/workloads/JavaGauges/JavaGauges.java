import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;

/** Does on command an exact amount of each thing that stats measures. */
public class JavaGauges {
    static final List<Object> kept = new ArrayList<>();
    static volatile Object sink;

    static void once(String command) {
        if (command.equals("old")) {
            System.gc();
        } else if (command.equals("huge")) {
            sink = new byte[10_000_000 - 16];
        } else {
            for (int i = 0; i < 1000; i++) {
                sink = new byte[1000 - 16];
                if (command.equals("keep")) kept.add(sink);
            }
        }
    }

    public static void main(String[] args) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        System.out.println("ready");
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            for (int i = Integer.parseInt(words[1]); i > 0; i--) once(words[0]);
            System.out.println("done");
        }
    }
}
