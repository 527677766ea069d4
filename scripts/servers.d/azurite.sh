# Azurite, Microsoft's emulator of Azure Blob Storage, with one account and one container.

azure_account=lakeql
azure_key=bGFrZXFsLXRlc3QtYXp1cmUta2V5

prepare_azurite() { mkdir -p "$state/azurite"; }

launch_azurite() {
  AZURITE_ACCOUNTS=$azure_account:$azure_key spawn azurite "$prefix/azurite/bin/node" \
    "$prefix/azurite/node_modules/.bin/azurite-blob" --blobHost 127.0.0.1 --blobPort "$azurite_port" \
    --location "$state/azurite" --disableTelemetry --skipApiVersionCheck --silent
}

# It is ready once it has made the container, by a request that is signed with the account's key.
ready_azurite() {
  local date version=2023-11-03 signed
  date=$(LC_ALL=C date -u '+%a, %d %b %Y %H:%M:%S GMT')
  signed=$(printf 'PUT\n\n\n\n\n\n\n\n\n\n\n\nx-ms-date:%s\nx-ms-version:%s\n/%s/%s/lake\nrestype:container' \
    "$date" $version $azure_account $azure_account |
    "$prefix/bin/openssl" dgst -sha256 -binary -hmac "$(base64 -d <<<$azure_key)" | base64)
  curl -fs --noproxy '*' -o /dev/null -X PUT -H "x-ms-date: $date" -H "x-ms-version: $version" \
    -H "Authorization: SharedKey $azure_account:$signed" \
    "http://127.0.0.1:$azurite_port/$azure_account/lake?restype=container"
}
