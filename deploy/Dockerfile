# From the repository's root:
#   docker build -f deploy/Dockerfile -t distimpute:cpu .
#   docker build -f deploy/Dockerfile -t distimpute:gpu --build-arg TORCH_INDEX=https://pypi.org/simple .
FROM python:3.11-slim

# PyPI's torch brings CUDA with it, and needs only the host's driver.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu

# KubeRay's probes call wget, and `ray up` copies files with rsync.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /src
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c constraints.txt --index-url "$TORCH_INDEX" torch
COPY pyproject.toml README.md LICENSE ./
COPY distimpute distimpute
# boto3 is for the autoscaler on AWS.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c constraints.txt . boto3 \
    && useradd --create-home --uid 1000 ray \
    && install -d -o ray /shared
COPY tune_configs /opt/distimpute/tune_configs

ENV RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/ray
CMD ["distimpute", "--help"]
