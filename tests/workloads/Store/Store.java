import com.zaxxer.hikari.HikariDataSource;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.net.Proxy;
import java.net.URI;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.logging.LogManager;
import org.apache.catalina.Context;
import org.apache.catalina.startup.Tomcat;

/** Store.cs on Tomcat, with the same arguments. It needs JDK 11. */
public class Store extends HttpServlet {
    static final String TMP = System.getProperty("java.io.tmpdir");
    static String downstream;
    static HikariDataSource large, small;
    static volatile long sink;

    static HikariDataSource pool(String port, int size) {
        HikariDataSource source = new HikariDataSource();
        source.setJdbcUrl("jdbc:postgresql://127.0.0.1:" + port + "/postgres");
        source.setUsername("store");
        source.setPassword("hushpass");
        source.setMaximumPoolSize(size);
        return source;
    }

    public static void main(String[] args) throws Exception {
        LogManager.getLogManager().reset();
        downstream = args[0];
        large = pool(args[1], 10);
        small = pool(args[1], 2);
        Tomcat tomcat = new Tomcat();
        tomcat.setBaseDir(TMP + "/tomcat");
        tomcat.setPort(0);
        tomcat.getConnector().setProperty("address", "127.0.0.1");
        tomcat.getConnector().setProperty("maxKeepAliveRequests", "-1");
        Context context = tomcat.addContext("", null);
        Tomcat.addServlet(context, "store", new Store());
        context.addServletMappingDecoded("/*", "store");
        tomcat.start();
        System.out.println("ready");
        System.out.println("http://127.0.0.1:" + tomcat.getConnector().getLocalPort());
        Thread.sleep(Long.MAX_VALUE);
    }

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        String amount = request.getParameter("ms") != null ? request.getParameter("ms") : request.getParameter("rounds");
        int n = amount == null ? 0 : Integer.parseInt(amount);
        try {
            switch (request.getPathInfo().split("/")[1]) {
                case "orders": Thread.sleep(n); break;
                case "light": sink = hash(n); break;
                case "heavy": sink = hash(3 * n); break;
                case "quote": Pricing.quote(n); break;
                case "legacy": Legacy.fetch(n); break;
                case "report": Reports.monthly(n); break;
                case "ledger": Ledger.balance(n); break;
                case "audit": Audit.save(); break;
                default: throw new IllegalStateException();
            }
        } catch (Exception e) {
            response.setStatus(500);
        }
        response.setContentLength(0);
    }

    static long hash(int rounds) {
        long hash = 1;
        for (int i = 0; i < rounds; i++) hash = (hash ^ hash >> 29) * 6364136223846793005L + i;
        return hash;
    }
}

class Pricing {
    static void quote(int ms) throws Exception {
        URI uri = new URI(Store.downstream + "/hushpath?ms=" + ms + "&key=hushkey");
        try (InputStream in = uri.toURL().openConnection(Proxy.NO_PROXY).getInputStream()) {
            in.readAllBytes();
        }
    }
}

class Legacy {
    static int fetch(int ms) {
        return new CompletableFuture<Integer>().completeOnTimeout(ms, ms, TimeUnit.MILLISECONDS).join();
    }
}

class Reports {
    static void monthly(int ms) throws Exception {
        try (Connection connection = Store.large.getConnection();
                PreparedStatement query = connection.prepareStatement("SELECT pg_sleep(?), 'hushliteral', ?")) {
            query.setDouble(1, ms / 1000.0);
            query.setString(2, "hushparameter");
            query.execute();
        }
    }
}

/** Its pool has two connections. */
class Ledger {
    static void balance(int ms) throws Exception {
        try (Connection connection = Store.small.getConnection();
                PreparedStatement query = connection.prepareStatement("SELECT pg_sleep(?)")) {
            query.setDouble(1, ms / 1000.0);
            query.execute();
        }
    }
}

class Audit {
    static final byte[] ENTRY = new byte[16 << 20];

    static void save() throws IOException {
        try (FileOutputStream out = new FileOutputStream(Store.TMP + "/audit.log")) {
            out.write(ENTRY);
        }
    }
}
