#!/usr/bin/env bash
# Run Ray and Prometheus on 127.0.0.1 until Ctrl-C. The token and Prometheus's data go to STATE.
set -euo pipefail
[[ $# -eq 1 ]] || { echo "usage: local-cluster.sh STATE" >&2; exit 2; }
command -v prometheus >/dev/null || {
  echo "error: prometheus is not installed. Get it with 'apt-get install prometheus', or brew." >&2
  exit 1
}

umask 077
mkdir -p "$1"
state=$(cd "$1" && pwd)
echo '*' >"$state/.gitignore" # Keeps the token out of git, and out of a job's --working-dir.
cp "$(dirname "$0")"/prometheus/{prometheus,alerts}.yml "$state"
[[ -s $state/ray-token ]] || python -c 'import secrets; print(secrets.token_hex(32))' >"$state/ray-token"
printf 'export RAY_AUTH_TOKEN_PATH=%q RAY_API_SERVER_ADDRESS=http://127.0.0.1:8265 PATH=%q:$PATH\n' \
  "$state/ray-token" "$(dirname "$(command -v ray)")" >"$state/env"

unset RAY_AUTH_TOKEN
export RAY_AUTH_TOKEN_PATH=$state/ray-token
export RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 # On every system, this binds 127.0.0.1.
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled RAY_GRAFANA_HOST=DISABLED
export DISTIMPUTE_ONE_MACHINE=1 NCCL_SOCKET_IFNAME=lo GLOO_SOCKET_IFNAME=lo
[[ $(uname) != Darwin ]] || GLOO_SOCKET_IFNAME=lo0

ray start --head --block --object-store-memory=200000000 >"$state/ray.log" 2>&1 &
ray=$!
prometheus --config.file="$state/prometheus.yml" --storage.tsdb.path="$state/metrics" \
  --web.listen-address=127.0.0.1:9090 >"$state/prometheus.log" 2>&1 &
prometheus=$!
trap 'kill "$ray" "$prometheus" 2>/dev/null || true; wait' EXIT
trap 'exit 0' INT TERM

check() {
  for server in ray prometheus; do
    kill -0 "${!server}" 2>/dev/null && continue
    echo "error: $server has ended. The end of $state/$server.log:" >&2
    tail -n 5 "$state/$server.log" >&2
    exit 1
  done
}
until grep -q "runtime started" "$state/ray.log"; do check; sleep 0.5; done
echo "Ray is at http://127.0.0.1:8265, and Prometheus at http://127.0.0.1:9090. Ctrl-C ends both."
echo "In another shell, run: source $state/env"
while check; do sleep 1; done
