#!/bin/sh
# Writes ./lake with the lakeql at $1.
set -e
lakeql=$1
load() {
    "$lakeql" sql "$1" -o input.parquet
    shift
    "$lakeql" write input.parquet "$@"
    rm input.parquet
}
load "$(cat orders.sql)" -t orders -m append --partition-by paid --load-id first
load "SELECT 3 AS id, 'washer' AS name" -t orders -m upsert -k id --load-id second

"$lakeql" sql "CREATE TABLE events (gone int)"
"$lakeql" drop events
"$lakeql" sql "CREATE TABLE events (n bigint, at timestamptz) WITH (partitioned_by = ARRAY['at'], 'delta.checkpointInterval' = 1)"
load "SELECT 1 AS n, TIMESTAMPTZ '2024-06-01T00:30:00.000001+02:00' AS at" -t events -m append --load-id third
