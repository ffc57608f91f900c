import java.net.InetSocketAddress;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/** Serves Hive's metastore on a loopback port, since Hive's own launcher listens on every address. */
public class Metastore {
  public static void main(String[] arguments) throws Exception {
    var settings = new HiveConf();
    // The tables of locks, which an Iceberg commit takes.
    TxnDbUtil.prepDb(settings);
    var handler = HiveMetaStore.newRetryingHMSHandler("metastore", settings, false);
    var socket = new TServerSocket(new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0])));
    System.out.println("The metastore is ready");
    new TThreadPoolServer(new TThreadPoolServer.Args(socket).processor(new TSetIpAddressProcessor<>(handler))).serve();
  }
}
