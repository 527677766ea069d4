# Installs the servers' programs into $prefix.

postgres_package=postgresql=16
conda_packages=(trino-server minio-server openssl "$postgres_package" python=3.12 uv)
# moto is the Glue mock. pyspark is wanted for the jars of Hive's metastore.
python_packages=('moto[glue]==5.2.7' flask==3.1.3 flask-cors==6.1.0 pyspark==3.5.7)
# Other readers and writers of Iceberg tables, in an environment of their own. chdb is ClickHouse.
reader_packages=(pyiceberg==0.12.0 pyiceberg-core==0.10.1 pyarrow==27.0.0 chdb-core==26.12.0 trino==0.341.0)
azurite_package=azurite@3.38.0

# Puts packages from conda-forge into the folder $1, which may hold some already.
conda_install() {
  local installer verb=create
  [ ! -d "$1/conda-meta" ] || verb=install
  for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    "$installer" $verb --yes --quiet --override-channels --channel conda-forge --prefix "$@" >&2
    return
  done
  echo "Cannot install the test servers: none of micromamba, mamba and conda is on the PATH." >&2
  exit 3
}

install_servers() {
  local wanted="${conda_packages[*]} ${python_packages[*]}"
  [ "$(cat "$prefix/installed" 2>/dev/null)" != "$wanted" ] || return 0
  echo "Installing the test servers into $prefix (about 2 GB)" >&2
  conda_install "$prefix" "${conda_packages[@]}"
  "$prefix/bin/uv" pip install --quiet --no-cache --python "$prefix/bin/python" "${python_packages[@]}"
  echo "$wanted" >"$prefix/installed"
}

install_readers() {
  local readers=$prefix/readers
  [ "$(cat "$readers/installed" 2>/dev/null)" != "${reader_packages[*]}" ] || return 0
  echo "Installing PyIceberg and chdb into $readers (about 1 GB)" >&2
  "$prefix/bin/uv" venv --quiet --clear --python "$prefix/bin/python" "$readers"
  "$prefix/bin/uv" pip install --quiet --no-cache --compile-bytecode --python "$readers/bin/python" "${reader_packages[@]}"
  echo "${reader_packages[*]}" >"$readers/installed"
}

install_azurite() {
  local home=$prefix/azurite
  [ "$(cat "$home/installed" 2>/dev/null)" != "$azurite_package" ] || return 0
  echo "Installing Node.js and Azurite into $home (about 450 MB)" >&2
  conda_install "$home" 'nodejs>=22'
  PATH=$home/bin:$PATH npm install --prefix "$home" --ignore-scripts --no-audit --no-fund --no-update-notifier \
    --loglevel error "$azurite_package" >&2
  echo "$azurite_package" >"$home/installed"
}

install() {
  install_servers
  install_readers
  install_azurite
}
