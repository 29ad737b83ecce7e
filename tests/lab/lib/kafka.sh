# shellcheck shell=bash disable=SC2154
# Apache Kafka in KRaft mode, its command-line tools, and an older one with ZooKeeper.

# The JVMs are many and short-lived: one compiler tier, no collector threads, and classes that are already parsed.
run_java() {
  local flags=(-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Xms64m -Xmx1g -Xlog:disable
    -Dorg.slf4j.simpleLogger.{showDateTime=true,dateTimeFormat=HH:mm:ss.SSS,defaultLogLevel=warn}
    -Dorg.slf4j.simpleLogger.log.kafka.server.{KafkaRaftServer=info,KafkaServer=info})
  if [[ ${class_lists:-} ]]; then
    flags+=("-XX:DumpLoadedClassList=$class_lists/$BASHPID")
  elif [[ -e $(class_archive) ]]; then
    flags+=("-XX:SharedArchiveFile=$(class_archive)")
  fi
  exec java "${flags[@]}" -cp "$(class_path)" "$@"
}

class_path() { printf '%s\n' "$kafka"/libs/*.jar | LC_ALL=C sort | paste -sd:; }
class_archive() { echo "$kafka/classes-$(stat -Lc '%s %Y' "$(command -v java)" | fingerprint).jsa"; }

# Only a saving, so a JVM that cannot do it is no error.
archive_classes() {
  local archive
  archive=$(class_archive)
  awk '!/^[@#]/ && !seen[$1]++ {print $1}' "$1"/* >"$state/classes"
  if java -Xshare:dump -XX:+UseSerialGC "-XX:SharedClassListFile=$state/classes" "-XX:SharedArchiveFile=$archive.$$" \
    -cp "$(class_path)" >"$logs/classes.log" 2>&1; then mv -f "$archive.$$" "$archive"; fi
}

write_kafka_wrappers() {
  local name class
  mkdir -p "$state/bin"
  while read -r name class; do
    printf '#!/usr/bin/env bash\nexec %q java %s "$@"\n' "$lab" "$class" >"$state/bin/kafka-$name"
    chmod +x "$state/bin/kafka-$name"
  done <<TOOLS
acls org.apache.kafka.tools.AclCommand
configs kafka.admin.ConfigCommand
console-consumer org.apache.kafka.tools.consumer.ConsoleConsumer
console-producer org.apache.kafka.tools.ConsoleProducer
consumer-groups org.apache.kafka.tools.consumer.group.ConsumerGroupCommand
delete-records org.apache.kafka.tools.DeleteRecordsCommand
get-offsets org.apache.kafka.tools.GetOffsetShell
leader-election org.apache.kafka.tools.LeaderElectionCommand
producer-perf-test org.apache.kafka.tools.ProducerPerformance
reassign-partitions org.apache.kafka.tools.reassign.ReassignPartitionsCommand
run-class
topics org.apache.kafka.tools.TopicCommand
TOOLS
}

run_broker() {
  local data=$1 port=$2 controller_port=$3 host=${S3SINK_LAB_HOST:-127.0.0.1}
  shift 3
  mkdir -p "$data"
  {
    cat "$here/broker.properties"
    printf '%s\n' "log.dirs=$data/logs" "controller.quorum.voters=1@$host:$controller_port" \
      "listeners=PLAINTEXT://$host:$port,CONTROLLER://$host:$controller_port" "$@"
  } >"$data/server.properties"
  if [[ ! -e $data/formatted ]]; then
    rm -rf "$data/logs"
    (run_java kafka.tools.StorageTool format --cluster-id czNzaW5rLWxhYi1rYWZrYQ --config "$data/server.properties") >&2
    touch "$data/formatted"
  fi
  run_java kafka.Kafka "$data/server.properties"
}

require_zookeeper() {
  [[ -e $zookeeper/complete ]] || die "Kafka with ZooKeeper is not downloaded; run: $lab tools"
}

run_zookeeper() {
  local data=$1 port=$2
  require_zookeeper
  mkdir -p "$data"
  printf '%s\n' "dataDir=$data/zookeeper" "clientPortAddress=${S3SINK_LAB_HOST:-127.0.0.1}" "clientPort=$port" \
    admin.enableServer=false forceSync=no >"$data/zoo.cfg"
  kafka=$zookeeper run_java -Dzookeeper.preAllocSize=1024 org.apache.zookeeper.server.ZooKeeperServerMain "$data/zoo.cfg"
}

run_zk_broker() {
  local data=$1 port=$2 zookeeper_port=$3 host=${S3SINK_LAB_HOST:-127.0.0.1}
  shift 3
  require_zookeeper
  mkdir -p "$data"
  {
    grep -Ev '^(process\.roles|controller\.listener\.names)=' "$here/broker.properties"
    printf '%s\n' "log.dirs=$data/logs" "listeners=PLAINTEXT://$host:$port" "zookeeper.connect=$host:$zookeeper_port" \
      zookeeper.connection.timeout.ms=120000 "$@"
  } >"$data/server.properties"
  kafka=$zookeeper run_java kafka.Kafka "$data/server.properties"
}

run_connect() {
  [[ -e $connect/complete ]] || die "Kafka Connect is not downloaded; run: $lab tools"
  kafka=$connect run_java org.apache.kafka.connect.cli.ConnectStandalone "$@"
}

start_kafka() {
  local port=$1
  if [[ ! -e $(class_archive) ]]; then
    local -x class_lists=$state/class-lists
    mkdir "$class_lists"
  fi
  start_service kafka run_inside "$lab" broker "$state/kafka" "$port" $((port + 1))
  await_service kafka grep -q 'Kafka Server started' "$logs/kafka.log"
  if [[ ${class_lists:-} ]]; then
    # shellcheck disable=SC2016
    inside sh -c 'kafka-topics --bootstrap-server "$KAFKA_BOOTSTRAP" --list' >/dev/null
    archive_classes "$class_lists"
  fi
}
