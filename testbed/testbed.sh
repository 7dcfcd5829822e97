#!/usr/bin/env bash
# A real one-node Kubernetes with KubeRay and a Ray image, for a Linux machine
# that has root but no Docker engine and no image registry.
#
#   testbed.sh install     fetch the programs and build the images (once per machine)
#   testbed.sh up [bare]   start the cluster with KubeRay, or bare of it
#   testbed.sh exec CMD…   run CMD in the cluster's network, with KUBECONFIG set
#   testbed.sh add N:T F…  pack the programs F… as the image testbed.local/N:T
#   testbed.sh push N:T F… the same, into the cluster's registry as localhost:5000/N:T
#   testbed.sh down        end every process of the cluster
#   testbed.sh installed   succeed if install has been done
#   testbed.sh netns       print the path of the cluster's network namespace
#
# TESTBED_NAME names another cluster, which can be up at the same time.
#
# Ray's image runs as the user 1000, as the official one does, and the others as
# root. The namespace "restricted" enforces that Pod Security level. In one with
# the label sidecar=injected, each pod gets a sidecar as its first container.
#
# The cluster has its own network, mount and PID namespaces. It has no link to
# the outside, changes no cgroup and no machine-wide kernel setting, and ends
# whole when its first process ends.
set -euo pipefail

HOME_DIR=${TESTBED_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/ray-testbed}
RUN=$HOME_DIR/run${TESTBED_NAME:+-$TESTBED_NAME}
# The number changes with the content of the images, so that old ones are not reused.
IMAGE_DIR=$HOME_DIR/images-2
RAY_ENV=$HOME_DIR/ray
LOCUST_ENV=$HOME_DIR/locust
KUBERAY=github.com/ray-project/kuberay/ray-operator@v1.8.0
RAY_VERSION=2.54.0
NODE_IP=10.88.0.1
export PATH=$HOME_DIR/tools/bin:$HOME_DIR/bin:/usr/sbin:$PATH KUBECONFIG=$RUN/kubeconfig

PACKAGES=(containerd crun containernetworking-plugins iptables iproute2 busybox-static wget redis-server wrk openssl procps docker-registry)

has_packages() { [ "$(dpkg-query -W -f '${Status}\n' "${PACKAGES[@]}" 2>/dev/null | grep -c ' installed$')" = ${#PACKAGES[@]} ]; }

# The last image that install builds is Ray's.
installed() { has_packages && [ -f "$IMAGE_DIR/ray.tar" ]; }

install() {
  if ! has_packages; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${PACKAGES[@]}"
  fi
  go mod download "$KUBERAY"
  [ -x "$HOME_DIR/tools/bin/kubelet" ] || micromamba create -y -q -p "$HOME_DIR/tools" --override-channels -c conda-forge \
    kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client etcd coredns
  [ -x "$RAY_ENV/bin/ray" ] || micromamba create -y -q -p "$RAY_ENV" --override-channels -c conda-forge \
    python=3.11 "ray-default=$RAY_VERSION" fastapi uvicorn starlette watchfiles
  [ -x "$LOCUST_ENV/bin/locust" ] || micromamba create -y -q -p "$LOCUST_ENV" --override-channels -c conda-forge \
    python=3.12 locust=2.43.3
  [ -x "$HOME_DIR/bin/ray-operator" ] || GOBIN=$HOME_DIR/bin go install "$KUBERAY"
  [ -f "$IMAGE_DIR/pause.tar" ] || image pause:1 '"Cmd":["sleep","2147483647"]'
  [ -f "$IMAGE_DIR/redis.tar" ] || image redis:7 '"Cmd":["redis-server"]' /usr/bin/redis-server
  [ -f "$IMAGE_DIR/kuberay.tar" ] || image kuberay:1.8.0 '"User":"65532"' "$HOME_DIR/bin/ray-operator"
  [ -f "$IMAGE_DIR/locust.tar" ] || image locust:2 '"Entrypoint":["locust"]' "$LOCUST_ENV"
  [ -f "$IMAGE_DIR/ray.tar" ] || USER_HOME=/home/ray image "ray:$RAY_VERSION" '"User":"1000","Cmd":["bash"]' /bin/bash /usr/bin/{wget,wrk} "$RAY_ENV"
}

# image NAME:TAG START PATH… packs BusyBox and each PATH as the image
# testbed.local/NAME:TAG. A program goes into /bin, with its shared libraries;
# a conda environment keeps its place. START is its Cmd, Entrypoint or User,
# and USER_HOME that user's folder.
image() {
  local name=$1 start=$2 work path search=/bin libc=/lib/x86_64-linux-gnu home=${USER_HOME:-/root}
  local archive=${IMAGES:-$IMAGE_DIR}/${name%:*}.tar
  shift 2
  work=$(mktemp -d)
  mkdir -p "$work"/root/{bin,etc,root} "$IMAGE_DIR"
  mkdir -m 1777 "$work/root/tmp"
  cp /bin/busybox "$work/root/bin/"
  for path in $(busybox --list | grep -vx busybox); do ln -s busybox "$work/root/bin/$path"; done
  printf 'root:x:0:0:root:/root:/bin/sh\nray:x:1000:100::/home/ray:/bin/sh\n' >"$work/root/etc/passwd"
  cp /etc/services "$work/root/etc/"
  # Without this file a Ray head asks the cloud metadata addresses where it runs.
  mkdir -p "$work/root/home/ray"
  echo '{}' | tee "$work"/root/{root,home/ray}/ray_bootstrap_config.yaml >/dev/null
  chown -R 1000:100 "$work/root/home/ray"
  for path in "$@"; do
    if [ -d "$path" ]; then
      mkdir -p "$work/root$path" && cp -a "$path/." "$work/root$path"
      cp -L --parents $libc/lib{c.so.6,dl.so.2,m.so.6,pthread.so.0,rt.so.1,util.so.1,resolv.so.2} \
        /lib64/ld-linux-x86-64.so.2 "$work/root"
      search=$path/bin:$search
    else
      cp -L --remove-destination "$path" "$work/root/bin/"
      # ldd leaves out the loader of a program that needs no library.
      { echo /lib64/ld-linux-x86-64.so.2; ldd "$path" 2>/dev/null || true; } | sed -n 's|^[^/]*\(/[^ ]*\).*|\1|p' | sort -u | xargs cp -L --parents -t "$work/root"
    fi
  done
  # KubeRay's manifests start the operator by this name.
  if [ -e "$work/root/bin/ray-operator" ]; then ln -s bin/ray-operator "$work/root/manager"; fi
  tar -C "$work/root" -cf "$work/layer.tar" .
  cat >"$work/config.json" <<JSON
{"architecture":"amd64","os":"linux",
 "config":{$start,"WorkingDir":"$home","Env":["PATH=$search","HOME=$home","RAY_USAGE_STATS_ENABLED=0","RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:1/"]},
 "rootfs":{"type":"layers","diff_ids":["sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)"]}}
JSON
  echo "[{\"Config\":\"config.json\",\"RepoTags\":[\"testbed.local/$name\"],\"Layers\":[\"layer.tar\"]}]" >"$work/manifest.json"
  tar -C "$work" -cf "$archive.partial" manifest.json config.json layer.tar
  mv "$archive.partial" "$archive"
  rm -rf "$work"
}

# add packs programs as an image that starts the first, and loads it into the
# running cluster, until that is next started.
add() {
  local pid
  pid=$(first_pid) || { echo "testbed: not up" >&2; return 1; }
  IMAGES=$RUN image "$1" "\"Entrypoint\":[\"$(basename "$2")\"]" "${@:2}"
  nsenter --mount --target "$pid" ctr -n k8s.io images import "$RUN/${1%:*}.tar"
}

# push leaves the image in the registry alone, so that a pod has to pull it.
push() {
  add "$@"
  local ctr=(nsenter --mount --net --target "$(first_pid)" ctr -n k8s.io images)
  "${ctr[@]}" push --plain-http "localhost:5000/$1" "testbed.local/$1"
  "${ctr[@]}" rm "testbed.local/$1"
}

configure() {
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=testbed -keyout key.pem -out cert.pem \
    -addext "subjectAltName=IP:127.0.0.1,IP:$NODE_IP,IP:10.96.0.1,DNS:kubernetes.default.svc" 2>/dev/null
  local token
  token=$(openssl rand -hex 16)
  echo "$token,admin,admin,system:masters" >tokens.csv
  kubectl config set-cluster testbed --server "https://$NODE_IP:6443" --certificate-authority cert.pem --embed-certs
  kubectl config set-credentials admin --token "$token"
  kubectl config set-context testbed --cluster testbed --user admin
  kubectl config use-context testbed

  printf '#!/bin/sh\nexec crun --cgroup-manager=disabled "$@"\n' >runtime && chmod +x runtime
  mkdir cni
  cat >cni/pods.conflist <<JSON
{"cniVersion":"1.0.0","name":"pods","plugins":[{"type":"bridge","bridge":"cni0","isGateway":true,"hairpinMode":true,
 "ipam":{"type":"host-local","dataDir":"$RUN/ipam","subnet":"10.88.0.0/16","routes":[{"dst":"10.96.0.0/16"}]}}]}
JSON
  cat >containerd.toml <<TOML
version = 2
root = "$IMAGE_DIR/containerd${TESTBED_NAME:+-$TESTBED_NAME}"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "testbed.local/pause:1"
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/usr/lib/cni"
conf_dir = "$RUN/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = "$RUN/runtime" }
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
oomScoreAdj: 0
maxOpenFiles: 0
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
clusterDomain: cluster.local
clusterDNS: [$NODE_IP]
resolvConf: ""
YAML
  cat >registry.yaml <<YAML
{version: 0.1, http: {addr: "127.0.0.1:5000"}, storage: {filesystem: {rootdirectory: $RUN/registry}}}
YAML
  cat >objects.yaml <<YAML
apiVersion: v1
kind: Namespace
metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted, sidecar: injected}}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: sidecar}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {matchLabels: {sidecar: injected}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >
          [JSONPatch{op: "add", path: "/spec/containers/0", value: Object.spec.containers{
            name: "a-sidecar", image: "testbed.local/pause:1", imagePullPolicy: "Never",
            command: ["sh", "-c", "trap exit TERM; sleep 2147483647 & wait"],
            securityContext: Object.spec.containers.securityContext{
              runAsNonRoot: true, runAsUser: 1337, allowPrivilegeEscalation: false,
              capabilities: Object.spec.containers.securityContext.capabilities{drop: ["ALL"]},
              seccompProfile: Object.spec.containers.securityContext.seccompProfile{type: "RuntimeDefault"}}}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: sidecar}
spec: {policyName: sidecar}
YAML
  printf '.:53 {\n bind %s\n kubernetes cluster.local {\n  kubeconfig %s testbed\n  ttl 1\n }\n}\n' "$NODE_IP" "$KUBECONFIG" >Corefile
}

start() { "${@:2}" >"$RUN/$1.log" 2>&1 & }

await() {
  for _ in $(seq 240); do "$@" >/dev/null 2>&1 && return; sleep 0.5; done
  echo "testbed: gave up waiting for: $*" >&2
  return 1
}

# node is the first process of the cluster's namespaces.
node() {
  cd "$RUN"
  local dir setting image
  mount -t sysfs sysfs /mnt && mount --bind /mnt/class/net /sys/class/net && umount /mnt
  # crun refuses a mix of cgroup versions, so this namespace sees only the first.
  if mountpoint -q /sys/fs/cgroup/unified; then umount /sys/fs/cgroup/unified; fi
  for dir in $(findmnt -rn -o TARGET -t cgroup,cgroup2); do mount -o remount,bind,ro "$dir"; done
  for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs $dir; done
  mount --make-rshared /
  # The kubelet writes these machine-wide settings unless it reads its own values back.
  for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1 vm/panic_on_oom=0 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    dir=$(mktemp -p /run)
    echo "${setting#*=}" >"$dir"
    mount --bind "$dir" "/proc/sys/${setting%=*}"
  done
  hostname node
  ip link set lo up
  ip link add cni0 type bridge
  ip link set cni0 address 02:00:0a:58:00:01 up
  ip addr add $NODE_IP/16 dev cni0
  ip route add 10.96.0.0/16 dev cni0
  sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1
  configure >/dev/null

  start containerd containerd --config containerd.toml
  start etcd etcd --data-dir /run/etcd
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $NODE_IP \
    --tls-cert-file cert.pem --tls-private-key-file key.pem --token-auth-file tokens.csv --authorization-mode RBAC \
    --service-account-key-file cert.pem --service-account-signing-key-file key.pem \
    --service-account-issuer https://kubernetes.default.svc --service-cluster-ip-range 10.96.0.0/16 \
    --kubelet-preferred-address-types InternalIP \
    --feature-gates MutatingAdmissionPolicy=true --runtime-config admissionregistration.k8s.io/v1beta1=true
  start registry docker-registry serve registry.yaml
  await ctr version
  # Images outlive a restart of the cluster; the containers of an earlier one must not.
  ctr -n k8s.io containers ls -q | xargs -r ctr -n k8s.io containers rm
  for image in $(ctr -n k8s.io images ls -q | grep '^testbed.local/\|^localhost:5000/'); do
    [ -f "$IMAGE_DIR/$(basename "${image%%[:@]*}").tar" ] || ctr -n k8s.io images rm "$image"
  done
  for image in "$IMAGE_DIR"/*.tar; do
    ctr -n k8s.io images ls -q | grep -q "/$(basename "$image" .tar):" || ctr -n k8s.io images import "$image"
  done
  # Ray's image also gets a digest, as one from a registry has. The others stay like images loaded by hand.
  image=$(ctr -n k8s.io images ls "name==testbed.local/ray:$RAY_VERSION" | awk 'NR == 2 { print $3 }')
  ctr -n k8s.io images tag --force "testbed.local/ray:$RAY_VERSION" "testbed.local/ray@$image"
  # A RayService that is given this tag switches to a new cluster.
  ctr -n k8s.io images tag --force "testbed.local/ray:$RAY_VERSION" "testbed.local/ray:$RAY_VERSION-next"
  await kubectl get --raw /readyz
  kubectl create -f objects.yaml
  start controllers kube-controller-manager --kubeconfig "$KUBECONFIG" --leader-elect=false \
    --service-account-private-key-file key.pem --root-ca-file cert.pem
  start scheduler kube-scheduler --kubeconfig "$KUBECONFIG" --leader-elect=false
  start kubelet kubelet --kubeconfig "$KUBECONFIG" --config kubelet.yaml --node-ip $NODE_IP
  start proxy kube-proxy --kubeconfig "$KUBECONFIG" --cluster-cidr 10.88.0.0/16 --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  start dns coredns -conf Corefile
  if [ "${1:-}" != bare ]; then
    kubectl create -f "$(go env GOMODCACHE)/$KUBERAY/config/crd/bases"
    await kubectl wait --for condition=Established crd --all
    start kuberay ray-operator --kubeconfig "$KUBECONFIG" --enable-leader-election=false --use-kubernetes-proxy
  fi
  await kubectl wait --for condition=Ready node/node
  await kubectl get serviceaccount default
  touch ready
  while sleep 3600; do :; done
}

# first_pid prints the PID of the cluster's first process, or fails if it is down.
first_pid() {
  local parent
  parent=$(cat "$RUN/pid" 2>/dev/null) && grep -qs -- --kill-child "/proc/$parent/cmdline" && pgrep -P "$parent"
}

up() {
  first_pid >/dev/null && return
  rm -rf "$RUN" && mkdir -p "$RUN"
  setsid unshare --net --mount --uts --pid --mount-proc --fork --kill-child \
    bash "$(realpath "$0")" node "$@" </dev/null >"$RUN/node.log" 2>&1 &
  echo $! >"$RUN/pid"
  # The node gives up by itself, on each of its waits. On a busy machine their sum is long.
  while [ ! -f "$RUN/ready" ] && kill -0 $! 2>/dev/null && [ $SECONDS -lt 900 ]; do sleep 0.5; done
  [ -f "$RUN/ready" ] || { tail "$RUN/node.log" >&2; return 1; }
}

down() {
  local pid
  pid=$(first_pid) || return 0
  kill -KILL "$pid"
  await test ! -d "/proc/$pid"
}

case ${1:-} in
  install | installed | up | add | push | down | node) "$@" ;;
  netns) pid=$(first_pid) && echo "/proc/$pid/ns/net" ;;
  exec) pid=$(first_pid) && exec nsenter --net --target "$pid" "${@:2}"; echo "testbed: not up" >&2; exit 1 ;;
  *) sed -n '2,22s/^# \?//p' "$0"; exit 2 ;;
esac
