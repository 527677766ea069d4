# Installs the servers' programs into $prefix.

postgres_package=postgresql=16
conda_packages=(trino-server minio-server openssl "$postgres_package" python=3.12 uv)
# moto is the Glue mock. pyspark is wanted for the jars of Hive's metastore.
python_packages=('moto[glue]==5.2.7' flask==3.1.3 flask-cors==6.1.0 pyspark==3.5.7)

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

install() {
  local wanted="${conda_packages[*]} ${python_packages[*]}"
  [ "$(cat "$prefix/installed" 2>/dev/null)" != "$wanted" ] || return 0
  echo "Installing the test servers into $prefix (about 2 GB)" >&2
  conda_install "$prefix" "${conda_packages[@]}"
  "$prefix/bin/uv" pip install --quiet --no-cache --python "$prefix/bin/python" "${python_packages[@]}"
  echo "$wanted" >"$prefix/installed"
}
