import io.debezium.config.CommonConnectorConfig;
import io.debezium.connector.SourceInfoStructMaker;
import io.debezium.connector.binlog.BinlogSourceInfo;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedReader;
import java.io.FileReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;

/** Debezium's engine, into one topic. Each line of its input is "cancel", or the path of the properties to run with. */
public class DebeziumPeer {
  static volatile boolean cancelling;

  public static void main(String[] unused) throws Exception {
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
    DebeziumEngine<?> engine = null;
    Thread running = null;
    for (String command; (command = commands.readLine()) != null; ) {
      if (command.equals("cancel")) {
        cancelling = true;
        engine.close();
        running.join();
        cancelling = false;
        System.gc();
        System.out.println("cancelled");
        continue;
      }
      Runnable job = engine = build(command);
      running = new Thread(() -> {
        job.run();
        if (!cancelling) {
          Runtime.getRuntime().halt(1);
        }
      });
      running.start();
    }
  }

  static DebeziumEngine<?> build(String file) throws Exception {
    Properties settings = new Properties();
    settings.load(new FileReader(file));
    String topic = settings.getProperty("peer.topic");
    var producer = new KafkaProducer<>(
        Map.<String, Object>of("bootstrap.servers", settings.get("peer.brokers"), "compression.type", "snappy", "batch.size", 1_000_000, "linger.ms", 50),
        new ByteArraySerializer(), new ByteArraySerializer());
    return DebeziumEngine.create(JsonByteArray.class).using(settings)
        .using(new DebeziumEngine.ConnectorCallback() {
          @Override
          public void taskStarted() {
            System.out.println("running " + file);
          }
        })
        .notifying((events, committer) -> {
          for (var event : events) {
            producer.send(new ProducerRecord<>(topic, event.key(), event.value()));
          }
          producer.flush();
          committer.markProcessed(events.get(events.size() - 1));
          committer.markBatchFinished();
        })
        .build();
  }

  /** Cuts an event's "source" down to what millrace writes there, and the fields that Debezium itself reads back. */
  public static class ShortSource implements SourceInfoStructMaker<BinlogSourceInfo> {
    final Schema schema = SchemaBuilder.struct().field("connector", Schema.STRING_SCHEMA).field("db", Schema.STRING_SCHEMA)
        .field("table", Schema.STRING_SCHEMA).field("ts_ms", Schema.INT64_SCHEMA).field("snapshot", Schema.OPTIONAL_STRING_SCHEMA)
        .field("file", Schema.STRING_SCHEMA).field("pos", Schema.INT64_SCHEMA).field("row", Schema.INT32_SCHEMA)
        .field("gtid", Schema.OPTIONAL_STRING_SCHEMA).build();

    @Override
    public void init(String connector, String version, CommonConnectorConfig config) {}

    @Override
    public Schema schema() {
      return schema;
    }

    @Override
    public Struct struct(BinlogSourceInfo source) {
      return new Struct(schema).put("connector", "mysql").put("db", "shop").put("table", "orders").put("ts_ms", System.currentTimeMillis())
          .put("file", source.getCurrentBinlogFilename()).put("pos", source.getCurrentBinlogPosition()).put("row", source.getCurrentRowNumber());
    }
  }
}
