# A Thrift metastore: Hive 2.3 on Derby, from pyspark's jars, with Trino's Hadoop and S3 client.

metastore_jars() {
  local spark=("$prefix"/lib/python3.*/site-packages/pyspark/jars)
  echo "$trino_home/plugin/hive/hdfs/*:$spark/*"
}

prepare_metastore() {
  local home=$state/metastore
  compile_java "$(metastore_jars)" "$home" "$helpers"/metastore/*.java
  {
    echo '<configuration>'
    printf '<property><name>%s</name><value>%s</value></property>\n' $(s3_client_settings) \
      javax.jdo.option.ConnectionURL 'jdbc:derby:db;create=true' datanucleus.schema.autoCreateAll true \
      hive.metastore.schema.verification false hive.metastore.warehouse.dir s3://lake/hms \
      hive.metastore.server.min.threads 5 hive.warehouse.subdir.inherit.perms false hive.stats.autogather false \
      hive.metastore.disallow.incompatible.col.type.changes false
    echo '</configuration>'
  } >"$home/hive-site.xml"
  # Thrift logs an error for each connection that a client closes.
  printf '%s\n' handlers=java.util.logging.ConsoleHandler .level=WARNING org.apache.thrift.server.level=OFF \
    >"$home/logging.properties"
}

launch_metastore() {
  local home=$state/metastore
  spawn metastore "$java" "${quick_jvm[@]}" -Xmx512m --add-opens=java.base/java.net=ALL-UNNAMED \
    "-Dderby.system.home=$home" -Dderby.system.durability=test \
    "-Djava.util.logging.config.file=$home/logging.properties" -cp "$home:$(metastore_jars)" \
    Metastore "$home/db" "$metastore_port"
}

ready_metastore() { listens "$metastore_port"; }
