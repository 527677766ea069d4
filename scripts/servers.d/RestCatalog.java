import com.fasterxml.jackson.annotation.JsonAutoDetect;
import com.fasterxml.jackson.annotation.PropertyAccessor;
import com.fasterxml.jackson.databind.*;
import com.sun.net.httpserver.*;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.*;
import java.util.concurrent.Executors;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.catalog.*;
import org.apache.iceberg.exceptions.*;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.*;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.rest.responses.*;

/**
 * HTTP routes over Apache Iceberg's own CatalogHandlers and JdbcCatalog.
 * Arguments: port, JDBC URL, warehouse, then Hadoop settings as names and values in turn.
 */
public class RestCatalog {
  static final ObjectMapper JSON = new ObjectMapper();
  static final JdbcCatalog CATALOG = new JdbcCatalog();

  public static void main(String[] args) throws Exception {
    JSON.setVisibility(PropertyAccessor.FIELD, JsonAutoDetect.Visibility.ANY);
    JSON.configure(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES, false);
    JSON.setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE);
    RESTSerializers.registerAll(JSON);

    var hadoop = new Configuration();
    for (int i = 3; i < args.length; i += 2) hadoop.set(args[i], args[i + 1]);
    CATALOG.setConf(hadoop);
    Class.forName("org.postgresql.Driver");
    CATALOG.initialize("rest", Map.of("uri", args[1], "warehouse", args[2], "clients", "8"));

    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.setExecutor(Executors.newCachedThreadPool());
    server.createContext("/v1/", RestCatalog::serve);
    server.start();
  }

  static void serve(HttpExchange exchange) throws IOException {
    int status = 200;
    Object reply;
    try {
      reply = route(exchange);
    } catch (Exception error) {
      status = statusOf(error);
      if (status == 500) error.printStackTrace();
      reply = ErrorResponse.builder().responseCode(status).withType(error.getClass().getSimpleName())
          .withMessage(String.valueOf(error.getMessage())).build();
    }
    if (reply == null || exchange.getRequestMethod().equals("HEAD")) {
      exchange.sendResponseHeaders(status == 200 ? 204 : status, -1);
    } else {
      byte[] body = JSON.writeValueAsBytes(reply);
      exchange.getResponseHeaders().add("Content-Type", "application/json");
      exchange.sendResponseHeaders(status, body.length);
      exchange.getResponseBody().write(body);
    }
    exchange.close();
  }

  static int statusOf(Exception error) {
    if (error instanceof NoSuchTableException || error instanceof NoSuchNamespaceException) return 404;
    if (error instanceof CommitFailedException || error instanceof AlreadyExistsException
        || error instanceof NamespaceNotEmptyException) return 409;
    if (error instanceof IllegalArgumentException || error instanceof ValidationException) return 400;
    return 500;
  }

  /** Gives the reply's body, or null for none. */
  static Object route(HttpExchange exchange) throws IOException {
    String[] path = exchange.getRequestURI().getRawPath().substring("/v1/".length()).split("/");
    String query = Objects.toString(exchange.getRequestURI().getQuery(), "");
    byte[] body = exchange.getRequestBody().readAllBytes();
    Namespace namespace = path.length > 1 ? RESTUtil.decodeNamespace(path[1]) : null;
    TableIdentifier table = path.length > 3 ? TableIdentifier.of(namespace, RESTUtil.decodeString(path[3])) : null;
    if (path[0].equals("namespaces") && namespace != null) path[1] = "*";
    if (table != null) path[3] = "*";

    switch (exchange.getRequestMethod().replace("HEAD", "GET") + " " + String.join("/", path)) {
      case "GET config":
        return ConfigResponse.builder().build();
      case "GET namespaces":
        return CatalogHandlers.listNamespaces(CATALOG,
            query.startsWith("parent=") ? RESTUtil.decodeNamespace(query.substring(7)) : Namespace.empty());
      case "POST namespaces":
        return CatalogHandlers.createNamespace(CATALOG, JSON.readValue(body, CreateNamespaceRequest.class));
      case "GET namespaces/*":
        return CatalogHandlers.loadNamespace(CATALOG, namespace);
      case "DELETE namespaces/*":
        CatalogHandlers.dropNamespace(CATALOG, namespace);
        return null;
      case "GET namespaces/*/tables":
        return CatalogHandlers.listTables(CATALOG, namespace);
      case "POST namespaces/*/tables":
        var request = JSON.readValue(body, CreateTableRequest.class);
        return request.stageCreate()
            ? CatalogHandlers.stageTableCreate(CATALOG, namespace, request)
            : CatalogHandlers.createTable(CATALOG, namespace, request);
      case "POST namespaces/*/register":
        return CatalogHandlers.registerTable(CATALOG, namespace, JSON.readValue(body, RegisterTableRequest.class));
      case "GET namespaces/*/tables/*":
        return CatalogHandlers.loadTable(CATALOG, table);
      case "POST namespaces/*/tables/*":
        return CatalogHandlers.updateTable(CATALOG, table, JSON.readValue(body, UpdateTableRequest.class));
      case "DELETE namespaces/*/tables/*":
        if (query.equalsIgnoreCase("purgeRequested=true")) CatalogHandlers.purgeTable(CATALOG, table);
        else CatalogHandlers.dropTable(CATALOG, table);
        return null;
      case "POST namespaces/*/tables/*/metrics":
        return null;
      case "POST tables/rename":
        CatalogHandlers.renameTable(CATALOG, JSON.readValue(body, RenameTableRequest.class));
        return null;
      default:
        throw new IllegalArgumentException("No route: " + exchange.getRequestURI());
    }
  }
}
