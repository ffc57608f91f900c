import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.format.DateTimeFormatter;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.Timer;
import java.util.TimerTask;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.state.FunctionInitializationContext;
import org.apache.flink.runtime.state.FunctionSnapshotContext;
import org.apache.flink.streaming.api.checkpoint.CheckpointedFunction;
import org.apache.flink.streaming.api.functions.sink.RichSinkFunction;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkFunctionProvider;
import org.apache.flink.table.data.DecimalData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;
import redis.clients.jedis.Jedis;
import redis.clients.jedis.Pipeline;
import redis.clients.jedis.Protocol;

/** The connector "redis": a hash for each row, under its first column. Flink's makers have none. */
public class RedisSink implements DynamicTableSinkFactory {
  @Override
  public String factoryIdentifier() {
    return "redis";
  }

  @Override
  public Set<ConfigOption<?>> requiredOptions() {
    return Set.of();
  }

  @Override
  public Set<ConfigOption<?>> optionalOptions() {
    return Set.of();
  }

  @Override
  public DynamicTableSink createDynamicTableSink(Context context) {
    Map<String, String> options = context.getCatalogTable().getOptions();
    return new Upserts(new Writer((RowType) context.getPhysicalRowDataType().getLogicalType(),
        Integer.parseInt(options.get("port")), options.get("prefix"), Integer.parseInt(options.get("flush-ms"))));
  }

  record Upserts(Writer writer) implements DynamicTableSink {
    @Override
    public ChangelogMode getChangelogMode(ChangelogMode requested) {
      return ChangelogMode.upsert();
    }

    @Override
    public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
      return SinkFunctionProvider.of(writer);
    }

    @Override
    public DynamicTableSink copy() {
      return this;
    }

    @Override
    public String asSummaryString() {
      return "Redis";
    }
  }

  /** Keeps each key's last change, and writes them in one pipeline when there are enough or on a timer. */
  static class Writer extends RichSinkFunction<RowData> implements CheckpointedFunction {
    static final int FLUSH_KEYS = 10_000;
    /** Longer than the benchmark ever keeps this process frozen. */
    static final int PATIENCE_MILLIS = 7_200_000;
    static final DateTimeFormatter DATETIME = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss.SSS");

    final RowData.FieldGetter[] getters;
    final byte[][] names;
    final int port, flushMillis;
    final String prefix;
    transient Jedis redis;
    /** The arguments of an HSET, or the key alone for a DEL. */
    transient Map<Object, byte[][]> pending;

    Writer(RowType type, int port, String prefix, int flushMillis) {
      List<RowType.RowField> fields = type.getFields();
      getters = new RowData.FieldGetter[fields.size()];
      names = new byte[fields.size()][];
      for (int i = 0; i < fields.size(); i++) {
        getters[i] = RowData.createFieldGetter(fields.get(i).getType(), i);
        names[i] = fields.get(i).getName().getBytes(UTF_8);
      }
      this.port = port;
      this.prefix = prefix;
      this.flushMillis = flushMillis;
    }

    @Override
    public void open(Configuration unused) {
      redis = new Jedis("127.0.0.1", port, PATIENCE_MILLIS);
      pending = new HashMap<>();
      new Timer(true).schedule(new TimerTask() {
        @Override
        public void run() {
          flush();
        }
      }, flushMillis, flushMillis);
    }

    @Override
    public synchronized void invoke(RowData row, Context context) {
      Object id = getters[0].getFieldOrNull(row);
      byte[][] arguments = new byte[row.getRowKind() == RowKind.DELETE ? 1 : 1 + 2 * names.length][];
      arguments[0] = (prefix + id).getBytes(UTF_8);
      for (int i = 0; i < arguments.length / 2; i++) {
        arguments[1 + 2 * i] = names[i];
        arguments[2 + 2 * i] = textOf(getters[i].getFieldOrNull(row));
      }
      pending.put(id, arguments);
      if (pending.size() >= FLUSH_KEYS) {
        flush();
      }
    }

    static byte[] textOf(Object value) {
      if (value instanceof StringData text) {
        return text.toBytes();
      } else if (value instanceof TimestampData time) {
        return DATETIME.format(time.toLocalDateTime()).getBytes(UTF_8);
      }
      return (value instanceof DecimalData decimal ? decimal.toBigDecimal().toPlainString() : value.toString()).getBytes(UTF_8);
    }

    synchronized void flush() {
      if (pending.isEmpty()) {
        return;
      }
      Pipeline pipeline = redis.pipelined();
      for (byte[][] arguments : pending.values()) {
        pipeline.sendCommand(arguments.length == 1 ? Protocol.Command.DEL : Protocol.Command.HSET, arguments);
      }
      pipeline.sync();
      pending.clear();
    }

    @Override
    public void snapshotState(FunctionSnapshotContext context) {
      flush();
    }

    @Override
    public void initializeState(FunctionInitializationContext context) {}
  }
}
