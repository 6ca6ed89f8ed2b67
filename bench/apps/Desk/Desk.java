import java.io.ByteArrayInputStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.time.LocalDate;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.xml.parsers.DocumentBuilderFactory;
import org.w3c.dom.Element;
import org.w3c.dom.NodeList;

/** Workers that write, parse and total invoices, as a back office would. An argument is their pause in ms. */
public class Desk {
    static final long LIFE_MS = 900_000;
    static final Pattern SKU = Pattern.compile("[A-Z]{2}-\\d+");
    static final Map<String, BigDecimal> TOTALS = new TreeMap<>();

    static String write(Random random) {
        StringBuilder xml = new StringBuilder("<invoice>");
        for (int i = random.nextInt(20); i >= 0; i--) {
            LocalDate day = LocalDate.of(2024, 1, 1).plusDays(random.nextInt(365));
            xml.append(String.format("<line sku='AB-%d' day='%s'>%.2f</line>", random.nextInt(500),
                    day.format(DateTimeFormatter.ISO_DATE), random.nextDouble() * 100));
        }
        return xml.append("</invoice>").toString();
    }

    static List<Element> parse(DocumentBuilderFactory parsers, String xml) throws Exception {
        ByteArrayInputStream bytes = new ByteArrayInputStream(xml.getBytes(StandardCharsets.UTF_8));
        NodeList nodes = parsers.newDocumentBuilder().parse(bytes).getElementsByTagName("line");
        List<Element> lines = new ArrayList<>();
        for (int i = 0; i < nodes.getLength(); i++) lines.add((Element) nodes.item(i));
        return lines;
    }

    static void book(List<Element> lines) {
        Map<String, BigDecimal> byMonth = lines.stream()
                .filter(line -> SKU.matcher(line.getAttribute("sku")).matches())
                .collect(Collectors.toMap(
                        line -> LocalDate.parse(line.getAttribute("day")).getMonth().name(),
                        line -> new BigDecimal(line.getTextContent()),
                        BigDecimal::add));
        synchronized (TOTALS) {
            byMonth.forEach((month, sum) -> TOTALS.merge(month, sum, BigDecimal::add));
        }
    }

    static void work(long seed, long pauseMs) {
        Random random = new Random(seed);
        DocumentBuilderFactory parsers = DocumentBuilderFactory.newInstance();
        try {
            while (true) {
                book(parse(parsers, write(random)));
                if (pauseMs > 0) Thread.sleep(pauseMs);
            }
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    public static void main(String[] args) throws Exception {
        long pauseMs = args.length > 0 ? Long.parseLong(args[0]) : 0;
        for (int i = 0; i < 4; i++) {
            long seed = i;
            new Thread(() -> work(seed, pauseMs), "clerk-" + i).start();
        }
        System.out.println("ready");
        Thread.sleep(LIFE_MS);
        System.exit(0);
    }
}
