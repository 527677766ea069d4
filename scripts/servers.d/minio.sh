# MinIO, as S3 with one bucket.

prepare_minio() { mkdir -p "$state/minio/lake"; }

launch_minio() {
  MINIO_ROOT_USER=$s3_key MINIO_ROOT_PASSWORD=$s3_secret MINIO_UPDATE=off MINIO_BROWSER=off \
    spawn minio "$prefix/bin/minio" server --quiet --address "127.0.0.1:$minio_port" "$state/minio"
}

ready_minio() { curl -fs --noproxy '*' -o /dev/null "http://127.0.0.1:$minio_port/minio/health/cluster"; }

# The settings by which Trino's S3 client reaches MinIO from another Java server, as names and values in turn.
s3_client_settings() {
  echo fs.s3.impl io.trino.hdfs.s3.TrinoS3FileSystem trino.s3.endpoint "http://127.0.0.1:$minio_port" \
    trino.s3.access-key "$s3_key" trino.s3.secret-key "$s3_secret" trino.s3.region us-east-1 \
    trino.s3.path-style-access true trino.s3.ssl.enabled false
}
