# shellcheck shell=bash disable=SC2154
# The two S3 servers. The keys guard nothing: the servers listen on loopback or in the lab's own network.

access_key=lab-access-key
secret_key=lab-secret-key

run_minio() {
  local data=$1 port=$2
  shift 2
  mkdir -p "$data"
  # MINIO_CI_CD lets it use the root disk.
  MINIO_ROOT_USER=$access_key MINIO_ROOT_PASSWORD=$secret_key MINIO_CI_CD=on \
    MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off MINIO_SCANNER_SPEED=slowest \
    exec "$minio/bin/minio" server --quiet --address "${S3SINK_LAB_HOST:-127.0.0.1}:$port" \
    --certs-dir "$data/certs" "$@" "$data/objects"
}

start_seaweed() {
  local data=$state/seaweed port
  enter_environment
  if ! running seaweed; then
    fetch_tools seaweed
    mkdir -p "$data"
    cat >"$data/s3.json" <<JSON
{"identities": [{"name": "lab", "actions": ["Admin", "Read", "Write", "List", "Tagging"],
  "credentials": [{"accessKey": "$access_key", "secretKey": "$secret_key"}]}]}
JSON
    # Each server also listens 10000 above its port.
    port=$(free_ports 3)
    start_service seaweed run_inside "$seaweed/bin/weed" -logtostderr server -dir "$data" -ip "$S3SINK_LAB_HOST" \
      -master.telemetry=false -master.port "$port" -master.volumeSizeLimitMB 256 -master.electionTimeout 1s \
      -volume.port $((port + 1)) -volume.max 1000 -volume.minFreeSpace 100MiB -filer.port $((port + 2)) \
      -s3 -s3.port "${SEAWEED_ENDPOINT_URL##*:}" -s3.port.iceberg 0 -s3.config "$data/s3.json"
  fi
  await_service seaweed inside curl -fsm 5 "$SEAWEED_ENDPOINT_URL/status"
  echo "$SEAWEED_ENDPOINT_URL"
}
