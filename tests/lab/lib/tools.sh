# shellcheck shell=bash disable=SC2154,SC2034
# The pinned tools; Kafka's version is in ../pom.xml. They are cached outside the lab's state,
# each in a folder named after its pins, so that a new pin downloads anew.

kubernetes_pins=(kubernetes-{server,node,client}"=1.34.3" etcd=3.4.16)
helm_pins=(kubernetes-helm=4.2.0)
minio_pins=(minio-server=2025.01.20.14.49.07)
seaweed_pins=(seaweedfs=4.18)
# It runs on Java 17.
apicurio_server_pin=io.apicurio:apicurio-registry-app:3.0.9:tar.gz:all
# For the tests of the alert rules, the dashboard, the Argo CD health check and the release workflow.
checkers_pins=(prometheus=2.34.0 lua=5.1.5 lua-language-server=3.17.1 actionlint=1.7.12)

fingerprint() { cksum | cut -d' ' -f1; }

kubernetes=$cache/kubernetes-$(fingerprint <<<"${kubernetes_pins[*]}")
helm=$cache/helm-$(fingerprint <<<"${helm_pins[*]}")
minio=$cache/minio-$(fingerprint <<<"${minio_pins[*]}")
seaweed=$cache/seaweed-$(fingerprint <<<"${seaweed_pins[*]}")
checkers=$cache/checkers-$(fingerprint <<<"${checkers_pins[*]}")
promtool=$cache/promtool
kafka=$cache/kafka-$(fingerprint <"$here/pom.xml")
connect=$cache/connect-$(fingerprint <"$here/connect/pom.xml")
transforms=$cache/transforms-$(fingerprint <"$here/transforms/pom.xml")
iceberg=$cache/iceberg-$(fingerprint <"$here/iceberg/pom.xml")
apicurio_server=$cache/apicurio-server-$(fingerprint <<<"$apicurio_server_pin")
apicurio2=$cache/apicurio2-$(fingerprint <"$here/apicurio2/pom.xml")
apicurio3=$cache/apicurio3-$(fingerprint <"$here/apicurio3/pom.xml")
glue=$cache/glue-$(fingerprint <"$here/glue/pom.xml")
spark=$cache/spark-$(fingerprint <"$here/spark/pom.xml")
spark_iceberg=$cache/spark-iceberg-$(fingerprint <"$here/spark_iceberg/pom.xml")
catalog=$cache/catalog-$(fingerprint <"$here/catalog/pom.xml")
zookeeper=$cache/zookeeper-$(fingerprint <"$here/zookeeper/pom.xml")

# Runs a download into FOLDER, and once more if it fails: one dropped connection should not end a long run.
download() {
  local folder=$1 _
  shift
  for _ in first second; do
    rm -rf "$folder"
    "$@" </dev/null >"$folder.log" 2>&1 && return
    sleep 5
  done
  die "could not download $folder: $(tail -n 10 "$folder.log")"
}

download_conda() {
  local folder=$1 client
  shift
  client=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "micromamba is missing; install it as https://mamba.readthedocs.io describes (conda or mamba will do too)"
  download "$folder" "$client" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
}

download_jars() {
  local folder=$1 pom=$2
  download "$folder" mvn --batch-mode --quiet --file "$pom" \
    org.apache.maven.plugins:maven-dependency-plugin:3.6.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$folder/libs"
}

download_apicurio_server() {
  download "$apicurio_server" mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.9.0:unpack \
    -Dartifact="$apicurio_server_pin" -DoutputDirectory="$apicurio_server" -DmarkersDirectory="$apicurio_server"
}

run_apicurio() {
  fetch_tools apicurio_server
  exec java -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$1" \
    -Dquarkus.otel.sdk.disabled=true -jar "$apicurio_server"/*-runner.jar
}

# conda-forge's Prometheus lacks promtool. Debian's package is unpacked, as installing it would start a server.
download_promtool() {
  command -v promtool >/dev/null && return
  command -v apt-get >/dev/null || die "install promtool, which comes with Prometheus"
  download "$promtool" unpack_promtool
}

unpack_promtool() (
  mkdir "$promtool" && cd "$promtool" || exit
  apt-cache show prometheus >/dev/null || apt-get update
  # It has a package of its own from Debian 13 on.
  { apt-get download promtool || apt-get download prometheus; } &&
    dpkg-deb --fsys-tarfile ./*.deb | tar -x ./usr/bin/promtool && rm ./*.deb
)

fetch_tools() {
  local tool folder pins
  mkdir -p "$cache"
  for tool; do
    folder=${!tool}
    [[ ! $tool =~ ^(kafka|apicurio_server)$ && ! -e $here/$tool/pom.xml ]] || need_packages curl openssl java=default-jre-headless mvn=maven
    [[ $tool != catalog ]] || need_packages javac=default-jdk-headless
    [[ $tool != kubernetes ]] || need_packages containerd ctr=containerd runc /usr/lib/cni/bridge=containernetworking-plugins \
      /usr/share/doc/busybox-static=busybox-static ip=iproute2 iptables openssl
    (
      flock 8
      [[ ! -e $folder/complete ]] || exit 0
      say "Downloading $tool into $folder"
      pins="${tool}_pins[@]"
      case $tool in
        kafka) download_jars "$folder" "$here/pom.xml" ;;
        connect | transforms | iceberg | zookeeper | apicurio? | glue | spark | spark_iceberg | catalog)
          download_jars "$folder" "$here/$tool/pom.xml"
          ;;
        apicurio_server) download_apicurio_server ;;
        promtool) download_promtool ;;
        *) download_conda "$folder" "${!pins}" ;;
      esac
      mkdir -p "$folder"
      touch "$folder/complete"
    ) 8>"$folder.lock"
  done
}
