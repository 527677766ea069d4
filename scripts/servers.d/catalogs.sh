# Trino's catalog files.

catalog() {
  mkdir -p "$state/etc/catalog"
  printf '%s\n' "connector.name=$2" "${@:3}" >"$state/etc/catalog/$1.properties"
}

lake_catalog() {
  catalog "$@" hive.s3.{"endpoint=http://127.0.0.1:$minio_port",region=us-east-1,path-style-access=true} \
    hive.s3.{"aws-access-key=$s3_key","aws-secret-key=$s3_secret",ssl.enabled=false}
}

# Those that need no server but MinIO.
write_file_catalogs() {
  local dir=hive.metastore.catalog.dir
  lake_catalog hive hive hive.metastore=file "$dir=file://$state/hive" hive.security=allow-all
  lake_catalog hive_grants hive hive.metastore=file "$dir=file://$state/hive_grants" hive.security=sql-standard
  lake_catalog hive_no_rename hive hive.metastore=file "$dir=file://$state/hive_no_rename" hive.security=legacy \
    hive.allow-drop-table=true
  lake_catalog iceberg iceberg iceberg.catalog.type=TESTING_FILE_METASTORE "$dir=file://$state/iceberg"
  lake_catalog delta delta_lake hive.metastore=file "$dir=s3://lake/delta-catalog" \
    delta.enable-non-concurrent-writes=true delta.register-table-procedure.enabled=true
  catalog memory memory
  catalog tpch tpch
}

write_rest_catalog() {
  lake_catalog iceberg_rest iceberg iceberg.catalog.type=rest "iceberg.rest-catalog.uri=http://127.0.0.1:$rest_port"
}

write_served_catalogs() {
  local thrift=hive.metastore.uri=thrift://127.0.0.1:$metastore_port
  local glue=(hive.metastore.glue.{"endpoint-url=http://127.0.0.1:$glue_port",region=us-east-1}
    hive.metastore.glue.{"aws-access-key=$s3_key","aws-secret-key=$s3_secret",default-warehouse-dir=s3://lake/glue})
  local jdbc=(connection-{"url=jdbc:postgresql://127.0.0.1:$postgres_port/postgres",user=postgres,"password=$password"})
  write_rest_catalog
  lake_catalog iceberg_jdbc iceberg iceberg.catalog.type=jdbc "${jdbc[@]/#/iceberg.jdbc-catalog.}" \
    iceberg.jdbc-catalog.{catalog-name=jdbc,driver-class=org.postgresql.Driver,default-warehouse-dir=s3://lake/jdbc}
  lake_catalog iceberg_hms iceberg iceberg.catalog.type=hive_metastore "$thrift"
  lake_catalog iceberg_glue iceberg iceberg.catalog.type=glue "${glue[@]}"
  lake_catalog hive_hms hive hive.security=allow-all "$thrift"
  lake_catalog hive_glue hive hive.security=allow-all hive.metastore=glue "${glue[@]}"
  lake_catalog delta_hms delta_lake delta.enable-non-concurrent-writes=true "$thrift"
  catalog postgres postgresql "${jdbc[@]}"
}
