import java.io.File;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.shims.ShimLoader;

/** Hive's metastore, with the lock tables that Iceberg commits need. Arguments: its database's folder, and the port. */
public class Metastore {
  public static void main(String[] args) throws Throwable {
    var settings = new HiveConf(HiveMetaStore.HMSHandler.class);
    if (!new File(args[0]).exists()) TxnDbUtil.prepDb(settings);
    HiveMetaStore.startMetaStore(Integer.parseInt(args[1]), ShimLoader.getHadoopThriftAuthBridge(), settings);
  }
}
