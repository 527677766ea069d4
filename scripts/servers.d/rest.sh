# An Iceberg REST catalog: Apache Iceberg's own handlers, from Trino's jars, over PostgreSQL.
# It also creates the tables that the JDBC catalog needs, which Trino does not.

rest_jars="$trino_home/plugin/iceberg/*:$trino_home/plugin/iceberg/hdfs/*:$trino_home/lib/*"

prepare_rest() { compile_java "$rest_jars" "$state/rest" "$helpers/RestCatalog.java"; }

launch_rest() {
  spawn rest "$java" "${quick_jvm[@]}" -Xmx400m -Dsun.net.httpserver.nodelay=true -cp "$state/rest:$rest_jars" \
    RestCatalog "$rest_port" "jdbc:postgresql://127.0.0.1:$postgres_port/postgres?user=postgres&password=$password" \
    s3://lake/rest $(s3_client_settings)
}

ready_rest() { listens "$rest_port"; }
