# shellcheck shell=bash disable=SC2154
# A one-node Kubernetes cluster with a real kubelet, containerd and cgroup limits, and no registry or cluster DNS.
# It has its own network, mount, PID and cgroup namespaces: it has no route out, and ends with its first process.

node_ip=10.244.0.1

wants_node() { ((EUID == 0)) && [[ ${S3SINK_LAB_NODE:-} != no ]]; }

# On failure it may print the reason.
start_node() {
  ((EUID == 0)) || { echo "it needs root"; exit 1; }
  wants_node || { echo "S3SINK_LAB_NODE is no"; exit 1; }
  unshare --net --mount --cgroup true 2>/dev/null || { echo "root may not create namespaces here"; exit 1; }
  fetch_tools kubernetes helm
  say "Starting Kubernetes"
  rm -rf "$logs/pods"
  mkdir -p "$state"/node/{cni,kubelet} "$logs/pods" /var/lib/kubelet
  write_node_config
  start_service node unshare_node
  vacate_root_cgroup "$(pid_of node)"
  await_service node test -e "$state/node/booted"
  await_service node inside kubectl wait --for=condition=Ready node/lab --timeout=0
  await_service node inside kubectl get serviceaccount default
}

unshare_node() {
  enter_environment
  enter_own_cgroups
  exec unshare --net --mount --uts --cgroup --pid --fork --kill-child --mount-proc "$lab" boot-node
}

stop_node() {
  stop_service node
  remove_cgroups
  rm -rf "$state/node"
}

load_archive() {
  [[ -f $1 ]] || die "there is no image archive at $1"
  nsenter --target "$(pid_of node)" --mount ctr -n k8s.io images import - <"$1" >>"$logs/images.log"
  tar -xOf "$1" manifest.json | sed -E 's/.*"RepoTags":\["([^"]*)".*/\1\n/'
}

load_folder() {
  local archive=$state/image.$$.tar
  pack_image "$2" "$1" '{"User":"65532:65532","Env":["PATH=/usr/local/bin:/bin"]}' "$archive" >/dev/null
  load_archive "$archive"
  rm "$archive"
}

write_node_config() {
  local node=$state/node token
  token=$(openssl rand -hex 16)
  chmod 700 "$node"
  echo "$token,admin,admin,system:masters" >"$node/tokens.csv"
  openssl genrsa -out "$node/sa.key" 2048 2>/dev/null
  openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=lab -keyout "$node/tls.key" -out "$node/tls.crt" \
    -addext "subjectAltName=IP:$node_ip,IP:10.96.0.1" -addext basicConstraints=CA:FALSE 2>/dev/null
  install -m 600 /dev/stdin "$state/kubeconfig" <<YAML
apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: "https://$node_ip:6443", certificate-authority: "$node/tls.crt"}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
current-context: lab
YAML
  # restrict_oom_score_adj and oomScoreAdj: lowering the score needs CAP_SYS_RESOURCE, which root may lack.
  cat >"$node/containerd.toml" <<TOML
version = 2
root = "$node/containerd"
[plugins."io.containerd.internal.v1.opt"]
path = "$node/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$node/cni" }
TOML
  # Pods take the low addresses; tests may give 10.244.200.0 and up to hosts of their own.
  cat >"$node/cni/10-lab.conflist" <<JSON
{"cniVersion": "1.0.0", "name": "lab", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
 "ipam": {"type": "host-local", "dataDir": "$node/ipam", "ranges": [[{"subnet": "10.244.0.0/16", "rangeEnd": "10.244.199.254"}]]}}]}
JSON
  cat >"$node/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: $(ulimit -Hn)
maxPods: 600
syncFrequency: 10s
resolvConf: ""
podLogsDir: "$logs/pods"
volumePluginDir: /run/volume-plugins
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: "0%", imagefs.available: "0%"}
featureGates: {KubeletCrashLoopBackOffMax: true}
crashLoopBackOff: {maxContainerRestartPeriod: 5s}
YAML
}

isolate_node() {
  local key
  hostname lab
  mount --make-rshared /
  mount -t tmpfs tmpfs /run
  mount -t tmpfs tmpfs /var/log
  # The usual path keeps the kubelet's socket names short, however deep the checkout is.
  mount --bind "$state/node/kubelet" /var/lib/kubelet
  mount_cgroups

  # The kubelet overwrites these host-wide settings; give it copies.
  for key in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_max{keys,bytes}; do
    cat "/proc/sys/$key" >"/run/${key//\//.}"
    mount --bind "/run/${key//\//.}" "/proc/sys/$key"
  done

  ip link set lo up
  ip link add cni0 address 02:00:00:00:00:01 type bridge
  ip addr add "$node_ip/16" dev cni0
  ip link set cni0 up
}

# The node ends with any of its daemons, so that a failure shows at once.
daemon() {
  {
    "$@" >"$logs/$1.log" 2>&1 || true
    echo "$1 ended: $(tail -n 1 "$logs/$1.log")"
    kill -USR1 $$
  } &
}

boot_node() {
  local node=$state/node
  trap 'exit 1' USR1
  isolate_node
  daemon etcd --data-dir "$node/etcd" --unsafe-no-fsync
  daemon containerd --config "$node/containerd.toml"
  daemon kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$node_ip" \
    --tls-cert-file "$node/tls.crt" --tls-private-key-file "$node/tls.key" --token-auth-file "$node/tokens.csv" \
    --authorization-mode RBAC --service-cluster-ip-range 10.96.0.0/16 --kubelet-preferred-address-types InternalIP \
    --service-account-key-file "$node/sa.key" --service-account-signing-key-file "$node/sa.key" \
    --enable-admission-plugins OwnerReferencesPermissionEnforcement \
    --service-account-issuer https://kubernetes.default.svc
  until kubectl get --raw /readyz >/dev/null 2>&1; do sleep 1; done

  install -D /bin/busybox /run/busybox/busybox
  pack_image /run/busybox localhost/busybox:1 '{"Entrypoint":["/busybox","sleep","inf"]}' /run/busybox.tar
  ctr -n k8s.io images import /run/busybox.tar
  # The long grace period keeps a busy machine from passing for a dead node.
  daemon kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0 \
    --service-account-private-key-file "$node/sa.key" --root-ca-file "$node/tls.crt" \
    --flex-volume-plugin-dir /run/volume-plugins --node-monitor-grace-period 10m
  daemon kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port 0
  daemon kube-proxy --kubeconfig "$KUBECONFIG" --conntrack-max-per-core 0 --oom-score-adj 0
  daemon kubelet --kubeconfig "$KUBECONFIG" --config "$node/kubelet.yaml" --node-ip "$node_ip"
  touch "$node/booted"
  wait
}
