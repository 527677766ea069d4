# Trino, with a plain port and a TLS port.

# A certificate authority, a server certificate, a password and a signed token, for the TLS port.
make_credentials() (
  cd "$state/etc"
  PATH=$prefix/bin:$PATH
  key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365)
  openssl req -x509 "${key[@]}" -subj /CN=lakeql-test-ca -keyout ca.key -out ca.pem 2>/dev/null
  openssl req -x509 "${key[@]}" -subj /CN=127.0.0.1 -CA ca.pem -CAkey ca.key -keyout server.key -out server.crt \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>/dev/null
  cat server.key server.crt >server.pem
  salt=$(openssl rand -hex 16)
  hash=$(openssl kdf -keylen 32 -kdfopt digest:SHA1 -kdfopt "pass:$password" -kdfopt "hexsalt:$salt" \
    -kdfopt iter:1000 PBKDF2 | tr -d ':\n' | tr A-F a-f)
  echo "etl:1000:$salt:$hash" >passwords
  base64url() { openssl base64 -A | tr '+/' '-_' | tr -d =; }
  secret=$(openssl rand -hex 32)
  printf %s "$secret" | openssl base64 -A >jwt.key
  claims=$(printf '{"alg":"HS256"}' | base64url).$(printf '{"sub":"etl"}' | base64url)
  echo "$claims.$(printf %s "$claims" | openssl dgst -sha256 -hmac "$secret" -binary | base64url)" >jwt
)

prepare_trino() {
  local plugin
  mkdir -p "$state"/{plugin,data}
  for plugin in hive iceberg delta-lake memory tpch postgresql password-authenticators; do
    ln -s "$trino_home/plugin/$plugin" "$state/plugin/$plugin"
  done
  make_credentials
  printf '%s\n' node.environment=test node.id=test node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1 \
    "node.data-dir=$state/data" "plugin.dir=$state/plugin" >"$state/etc/node.properties"
  # The zone is not UTC, so that a value that depends on it shows.
  printf '%s\n' -server -Xmx6G "${trino_jvm[@]}" -XX:ReservedCodeCacheSize=512M -XX:+ExitOnOutOfMemoryError \
    -Djdk.attach.allowAttachSelf=true -Dfile.encoding=UTF-8 -Duser.timezone=Asia/Tokyo >"$state/etc/jvm.config"
  printf '%s\n' coordinator=true "http-server.http.port=$trino_port" "discovery.uri=http://127.0.0.1:$trino_port" \
    http-server.log.enabled=false http-server.https.enabled=true "http-server.https.port=$tls_port" \
    "http-server.https.keystore.path=$state/etc/server.pem" http-server.authentication.type=PASSWORD,JWT \
    "http-server.authentication.jwt.key-file=$state/etc/jwt.key" \
    http-server.authentication.allow-insecure-over-http=true \
    "internal-communication.shared-secret=$RANDOM$RANDOM$RANDOM" >"$state/etc/config.properties"
  printf '%s\n' password-authenticator.name=file "file.password-file=$state/etc/passwords" \
    >"$state/etc/password-authenticator.properties"
  echo io.trino.event.QueryMonitor=WARN >"$state/etc/log.properties"
}

launch_trino() {
  JAVA_HOME=$prefix/lib/jvm PATH=$prefix/lib/jvm/bin:$prefix/bin:$PATH \
    spawn trino "$prefix/bin/trino-server" run --etc-dir "$state/etc"
}

ready_trino() { [[ $(curl -fs --noproxy '*' "http://127.0.0.1:$trino_port/v1/info") == *'"starting":false'* ]]; }
