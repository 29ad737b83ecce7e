# shellcheck shell=bash disable=SC2154
# The node gets a cgroup of its own and sees it as the root, so that its kubelet never meets the pods of another.

unified_cgroups() { [[ -e /sys/fs/cgroup/cgroup.controllers ]]; }

# Moves this process into new cgroups, and lists them in the state for their removal.
enter_own_cgroups() {
  local name controllers path own setting
  name=s3sink-lab-$(fingerprint <<<"$dir")
  if unified_cgroups; then
    # Only at the top can it have controllers: v2 hands none down from a cgroup that holds processes.
    echo '+cpu +cpuset +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
    enter_cgroup "/sys/fs/cgroup/$name"
    return
  fi
  while IFS=: read -r _ controllers path; do
    own=/sys/fs/cgroup/${controllers#name=}
    [[ $controllers && -d $own ]] || continue
    # A container may have its own cgroup mounted in the root's place.
    [[ ! -d $own$path ]] || own+=$path
    mkdir -p "$own/$name"
    for setting in cpuset.cpus cpuset.mems; do
      [[ ! -e $own/$setting ]] || cat "$own/$setting" >"$own/$name/$setting"
    done
    enter_cgroup "$own/$name"
  done <<<"$(</proc/self/cgroup)"
}

enter_cgroup() {
  mkdir -p "$1"
  echo "$1" >>"$state/cgroups"
  # By default the whole node would weigh as much as one busy thread outside it.
  [[ ! -e $1/cpu.shares ]] || echo 8192 >"$1/cpu.shares"
  [[ ! -e $1/cpu.weight ]] || echo 800 >"$1/cpu.weight"
  echo "$BASHPID" >"$1/cgroup.procs"
}

# Run in the node's namespaces: mounts the tree again, with the node's cgroup as its root.
mount_cgroups() {
  local hierarchies='' path options
  unified_cgroups || hierarchies=$(awk '$3 == "cgroup" {print $2, $4}' /proc/mounts)
  umount -R -l /sys
  mount -t sysfs sysfs /sys
  if [[ $hierarchies ]]; then
    mount -t tmpfs tmpfs /sys/fs/cgroup
    while read -r path options; do
      mkdir "$path"
      mount -t cgroup -o "$options" cgroup "$path"
      # Controllers that share a hierarchy are also looked up by their single names.
      for options in $(basename "$path" | tr , ' '); do
        [[ -e /sys/fs/cgroup/$options ]] || ln -s "$path" "/sys/fs/cgroup/$options"
      done
    done <<<"$hierarchies"
  else
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    mkdir -p /sys/fs/cgroup/system
    echo 1 >/sys/fs/cgroup/system/cgroup.procs
    # The one process left in the root is the parent of this PID namespace, which only the outside can move.
    until [[ -z $(</sys/fs/cgroup/cgroup.procs) ]]; do sleep 0.1; done
    sed -E 's/(^| )/\1+/g' /sys/fs/cgroup/cgroup.controllers >/sys/fs/cgroup/cgroup.subtree_control
  fi
}

# Run outside, with the parent of the node's PID namespace: the other half of mount_cgroups.
vacate_root_cgroup() {
  unified_cgroups || return 0
  await_service node test -s "$state/cgroups"
  await_service node test -d "$(<"$state/cgroups")/system"
  echo "$1" >"$(<"$state/cgroups")/system/cgroup.procs"
}

remove_cgroups() {
  local cgroup
  [[ -e $state/cgroups ]] || return 0
  while read -r cgroup; do
    # A cgroup stays busy until the last of its killed processes is gone.
    for _ in {1..100}; do
      if [[ ! -d $cgroup ]] || find "$cgroup" -depth -type d -delete 2>/dev/null; then break; fi
      sleep 0.2
    done
  done <"$state/cgroups"
  rm "$state/cgroups"
}
