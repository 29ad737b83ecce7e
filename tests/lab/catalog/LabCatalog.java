import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.http.UriCompliance;
import org.eclipse.jetty.server.HttpConnectionFactory;
import org.eclipse.jetty.server.Server;

/** LabCatalog HOST PORT DATABASE_FILE S3_ENDPOINT: serves a catalog in SQLite with Iceberg's own REST handlers. */
public class LabCatalog extends JdbcCatalog {
  /** The table a.b.c lies in s3://a/b/c, so that each test's tables go with its bucket. */
  @Override
  protected String defaultWarehouseLocation(TableIdentifier table) {
    return "s3://" + String.join("/", table.namespace().levels()) + "/" + table.name();
  }

  private static LabCatalog open(String databaseFile, String s3Endpoint) {
    LabCatalog catalog = new LabCatalog();
    catalog.initialize(
        "lab",
        Map.of(
            // A kill loses nothing that the kernel has been given, so there is no need to wait for the disk.
            "uri", "jdbc:sqlite:" + databaseFile + "?synchronous=OFF",
            // SQLite takes one writer at a time.
            "clients", "1",
            "jdbc.schema-version", "V1",
            // Without it a table needs no namespace, which other catalogs insist on.
            "jdbc.strict-mode", "true",
            "warehouse", "s3://unused",
            "io-impl", "org.apache.iceberg.aws.s3.S3FileIO",
            "s3.endpoint", s3Endpoint,
            "s3.path-style-access", "true"));
    return catalog;
  }

  public static void main(String[] arguments) throws Exception {
    ServletContextHandler routes = new ServletContextHandler();
    routes.addServlet(new RESTCatalogServlet(new RESTCatalogAdapter(open(arguments[2], arguments[3]))), "/*");
    Server server = new Server(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
    // Clients may join the levels of a namespace with %1F, which Jetty would refuse.
    server.getConnectors()[0].getConnectionFactory(HttpConnectionFactory.class).getHttpConfiguration()
        .setUriCompliance(UriCompliance.DEFAULT.with("iceberg", UriCompliance.Violation.SUSPICIOUS_PATH_CHARACTERS));
    server.setHandler(routes);
    server.start();
  }
}
