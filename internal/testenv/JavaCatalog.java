import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.inmemory.InMemoryCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTCatalogProperties.SnapshotMode;
import org.apache.iceberg.rest.RESTSerializers;
import org.apache.iceberg.rest.requests.CreateNamespaceRequest;
import org.apache.iceberg.rest.requests.CreateTableRequest;
import org.apache.iceberg.rest.requests.UpdateTableRequest;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.JsonAutoDetect;
import org.apache.iceberg.shaded.com.fasterxml.jackson.annotation.PropertyAccessor;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.DeserializationFeature;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.PropertyNamingStrategies;

/** Routes REST requests to Iceberg's own parsers and handlers, on which most catalog servers are built. */
public class JavaCatalog {
  static final InMemoryCatalog catalog = new InMemoryCatalog();
  static final ObjectMapper json = new ObjectMapper()
      .setVisibility(PropertyAccessor.FIELD, JsonAutoDetect.Visibility.ANY)
      .setPropertyNamingStrategy(PropertyNamingStrategies.KEBAB_CASE)
      .disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES);

  public static void main(String[] arguments) throws IOException {
    RESTSerializers.registerAll(json);
    catalog.initialize("java", Map.of("warehouse", arguments[1]));
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])), 0);
    server.createContext("/v1/", JavaCatalog::serve);
    server.start();
    System.out.println("The catalog is ready");
  }

  static void serve(HttpExchange call) throws IOException {
    int status = 200;
    Object answer;
    try {
      answer = route(call);
    } catch (Exception failure) {
      var type = failure.getClass().getSimpleName();
      status = type.startsWith("NoSuch") ? 404 : type.matches("CommitFailed.*|AlreadyExists.*") ? 409 : 400;
      answer = Map.of("error", Map.of("type", type, "message", failure.toString(), "code", status));
    }
    if (answer == null || call.getRequestMethod().equals("HEAD")) {
      call.sendResponseHeaders(status == 200 ? 204 : status, -1);
    } else {
      call.sendResponseHeaders(status, 0);
      call.getResponseBody().write(json.writeValueAsBytes(answer));
    }
    call.close();
  }

  static Object route(HttpExchange call) throws IOException {
    var path = call.getRequestURI().getPath().substring("/v1/".length()).split("/");
    var namespace = path.length > 1 ? Namespace.of(path[1]) : Namespace.empty();
    var table = path.length > 3 ? TableIdentifier.of(namespace, path[3]) : null;
    var body = call.getRequestBody();
    if (path[0].equals("config")) {
      return Map.of("defaults", Map.of(), "overrides", Map.of());
    }
    return switch (call.getRequestMethod() + path.length) {
      case "GET1" -> CatalogHandlers.listNamespaces(catalog, namespace);
      case "POST1" -> CatalogHandlers.createNamespace(catalog, json.readValue(body, CreateNamespaceRequest.class));
      case "GET2", "HEAD2" -> CatalogHandlers.loadNamespace(catalog, namespace);
      case "GET3" -> CatalogHandlers.listTables(catalog, namespace);
      case "POST3" -> CatalogHandlers.createTable(catalog, namespace, json.readValue(body, CreateTableRequest.class));
      case "GET4" -> CatalogHandlers.loadTable(catalog, table, SnapshotMode.ALL);
      case "POST4" -> CatalogHandlers.updateTable(catalog, table, json.readValue(body, UpdateTableRequest.class));
      case "DELETE4" -> {
        CatalogHandlers.dropTable(catalog, table);
        yield null;
      }
      default -> throw new UnsupportedOperationException(call.getRequestURI().toString());
    };
  }
}
