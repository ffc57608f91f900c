import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.api.internal.TableEnvironmentInternal;
import org.apache.flink.table.operations.command.SetOperation;

/** Runs scripts whose statements end before an empty line, each in a session of its own, and prints their plans. */
public class FlinkScript {
  public static void main(String[] scripts) throws Exception {
    for (String script : scripts) {
      System.out.println("running " + script);
      run(Files.readString(Path.of(script)));
    }
  }

  static void run(String script) throws Exception {
    Configuration config = new Configuration();
    config.setString("parallelism.default", "2");
    config.setString("restart-strategy.type", "none");
    config.setString("taskmanager.memory.network.min", "256m");
    config.setString("taskmanager.memory.network.max", "256m");
    config.setString("rest.bind-port", "0");
    for (String key : new String[] {"rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
      config.setString(key, "127.0.0.1");
    }
    TableEnvironmentInternal tables = (TableEnvironmentInternal) TableEnvironment.create(config);
    for (String statement : script.split("(?<=;)\n\n")) {
      // SET is the SQL client's, which is no library.
      if (tables.getParser().parse(statement).get(0) instanceof SetOperation set) {
        tables.getConfig().set(set.getKey().get(), set.getValue().get());
        continue;
      }
      TableResult result = tables.executeSql(statement);
      if (statement.startsWith("EXPLAIN")) {
        System.out.println(result.collect().next());
      }
      result.await();
    }
  }
}
