import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordedFrame;
import jdk.jfr.consumer.RecordingFile;

/** Prints each event's type and stack, root first, as the JDK's own reader has them. */
public class JfrDump {
    public static void main(String[] args) throws Exception {
        StringBuilder out = new StringBuilder();
        for (RecordedEvent event : RecordingFile.readAllEvents(Paths.get(args[0]))) {
            List<String> frames = new ArrayList<>();
            if (event.getStackTrace() != null) {
                for (RecordedFrame frame : event.getStackTrace().getFrames()) {
                    frames.add(frame.getMethod().getType().getName() + "." + frame.getMethod().getName());
                }
            }
            Collections.reverse(frames);
            out.append(event.getEventType().getName() + " " + String.join(";", frames) + "\n");
        }
        System.out.print(out);
    }
}
