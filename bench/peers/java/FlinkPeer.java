import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import org.apache.flink.api.common.JobStatus;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.execution.ExecutionState;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.internal.TableEnvironmentInternal;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.functions.FunctionContext;
import org.apache.flink.table.functions.ScalarFunction;
import org.apache.flink.table.operations.command.SetOperation;

/**
 * Flink in one JVM. Each line of its input is "checkpoint", "cancel", or the path of a script to run.
 *
 * <p>A script's statements end before an empty line. The last is "SINK name (COLUMNS ...) ...", which creates a table with the
 * columns of the view "answer", and inserts that.
 */
public class FlinkPeer {
  static volatile boolean cancelling;

  public static void main(String[] unused) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    JobClient job = null;
    Future<?> ended = null;
    for (String command; (command = commands.readLine()) != null; ) {
      if (command.equals("checkpoint")) {
        clusterOf(job).triggerCheckpoint(job.getJobID());
        continue;
      }
      if (command.equals("cancel")) {
        cancelling = true;
        job.cancel();
        ended.get();
        cancelling = false;
        System.gc();
        System.out.println("cancelled");
        continue;
      }
      String script = command;
      job = submit(Files.readString(Path.of(script)));
      var result = job.getJobExecutionResult();
      while (!result.isDone() && !runs(job)) {
        Thread.sleep(5);
      }
      System.out.println("running " + script);
      ended = result.handle((done, failure) -> {
        if (failure != null && !cancelling) {
          fail(failure);
        }
        System.out.println("finished " + script);
        return null;
      });
    }
  }

  static void fail(Throwable failure) {
    failure.printStackTrace();
    while (failure.getCause() != null) {
      failure = failure.getCause();
    }
    System.out.println(failure);
    Runtime.getRuntime().halt(1);
  }

  static JobClient submit(String script) {
    TableEnvironmentInternal tables = (TableEnvironmentInternal) TableEnvironment.create(new Configuration());
    for (String text : script.split("(?<=;)\n\n")) {
      String statement = text.strip();
      if (statement.startsWith("SINK ")) {
        String columns = tables.from("answer").getResolvedSchema().getColumns().stream()
            .map(column -> "`" + column.getName() + "` " + column.getDataType().getLogicalType().asSerializableString())
            .collect(Collectors.joining(", "));
        tables.executeSql(statement.replaceFirst("SINK", "CREATE TABLE").replace("COLUMNS", columns));
        return tables.executeSql("INSERT INTO " + statement.split(" ")[1] + " SELECT * FROM answer").getJobClient().get();
      }
      // SET is the SQL client's, which is no library.
      if (tables.getParser().parse(statement).get(0) instanceof SetOperation set) {
        tables.getConfig().set(set.getKey().get(), set.getValue().get());
      } else {
        tables.executeSql(statement);
      }
    }
    throw new IllegalArgumentException("the script has no SINK");
  }

  /** No public method leads from a local job to its cluster. */
  static MiniCluster clusterOf(JobClient job) throws ReflectiveOperationException {
    var field = job.getClass().getDeclaredField("miniCluster");
    field.setAccessible(true);
    return (MiniCluster) field.get(job);
  }

  static boolean runs(JobClient job) throws Exception {
    var graph = clusterOf(job).getExecutionGraph(job.getJobID()).get();
    for (var vertex : graph.getAllExecutionVertices()) {
      if (vertex.getExecutionState() != ExecutionState.RUNNING) {
        return false;
      }
    }
    return graph.getState() == JobStatus.RUNNING;
  }

  /** A side table held in memory: the line of that number, in the file that the job parameter "lines" names. */
  public static class Line extends ScalarFunction {
    transient List<StringData> lines;

    @Override
    public void open(FunctionContext context) throws Exception {
      lines = Files.readAllLines(Path.of(context.getJobParameter("lines", null))).stream().map(StringData::fromString).toList();
    }

    public @DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData eval(long number) {
      return lines.get((int) number);
    }
  }
}
