# PostgreSQL: the store of the JDBC and REST catalogs, and a catalog itself.
#
# It refuses to run as root, and `nobody` may be unable to enter the cache or $state. So for root,
# $state/postgres is a link to a folder in /tmp, with the data and a second install: the programs
# hold their own path, and cannot be copied.

locate_postgres() {
  postgres_home=$(realpath "$state/postgres") postgres_bin=$prefix/bin as_postgres=(env)
  if [ -L "$state/postgres" ]; then
    postgres_bin=$postgres_home/programs/bin
    as_postgres=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
  fi
}

prepare_postgres() (
  if [ "$(id -u)" = 0 ]; then
    umask 022
    ln -s "$(mktemp -d /tmp/lakeql-postgres.XXXXXX)" "$state/postgres"
    locate_postgres
    chmod 755 "$postgres_home"
    conda_install "$postgres_home/programs" --offline "$postgres_package" 2>/dev/null ||
      conda_install "$postgres_home/programs" "$postgres_package"
    mkdir "$postgres_home/data"
    chown nobody "$postgres_home/data"
  else
    mkdir "$state/postgres"
    locate_postgres
  fi
  cd "$postgres_home"
  echo "$password" >password
  "${as_postgres[@]}" "$postgres_bin/initdb" --pgdata data --username postgres --pwfile password --auth md5 \
    --encoding UTF8 --no-locale --no-sync >/dev/null
)

launch_postgres() {
  locate_postgres
  spawn postgres "${as_postgres[@]}" "$postgres_bin/postgres" -D "$postgres_home/data" -h 127.0.0.1 \
    -p "$postgres_port" -k '' -c fsync=off -c "lakeql.state=$state"
}

ready_postgres() { "$prefix/bin/pg_isready" --quiet --host 127.0.0.1 --port "$postgres_port" --username postgres; }

remove_postgres() { if [ -L "$state/postgres" ]; then rm -rf "$(readlink "$state/postgres")"; fi; }
