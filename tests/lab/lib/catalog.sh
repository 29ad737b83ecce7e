# shellcheck shell=bash disable=SC2154
# An Iceberg REST catalog. It has no login: it listens on loopback or in the lab's own network.

run_catalog() {
  local data=$1 port=$2 endpoint=$3
  fetch_tools catalog
  mkdir -p "$data"
  # SQLite's library is unpacked into the temporary folder, and stays there after a kill.
  AWS_ACCESS_KEY_ID=$access_key AWS_SECRET_ACCESS_KEY=$secret_key AWS_REGION=us-east-1 AWS_EC2_METADATA_DISABLED=true \
    exec java -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.io.tmpdir="$data" \
    -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -cp "$catalog/libs/*" "$here/catalog/LabCatalog.java" \
    "${S3SINK_LAB_HOST:-127.0.0.1}" "$port" "$data/catalog.db" "$endpoint"
}

start_catalog() {
  local port_file=$state/catalog.port url
  enter_environment
  if ! running catalog; then
    fetch_tools catalog
    free_ports 1 >"$port_file"
    start_service catalog run_inside "$lab" catalog "$state/catalog" "$(<"$port_file")" "$AWS_ENDPOINT_URL"
  fi
  url=http://$S3SINK_LAB_HOST:$(<"$port_file")
  await_service catalog inside curl -fsm 5 "$url/v1/config"
  echo "$url"
}
