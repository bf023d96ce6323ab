# From the project's root:
#   docker build -f docker/Dockerfile --target cpu -t distsearch:cpu .
#   docker build -f docker/Dockerfile --target cuda -t distsearch:cuda .
FROM python:3.11-slim-bookworm AS base
# Triton compiles with gcc, KubeRay's probes use wget, and the Ray launcher uses ssh and rsync.
# Debian drops a package's old versions, so pinning them would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 ray \
    && install -d -o ray -g ray /home/ray/.cache /home/ray/.ray
# Set no HOME here: the launcher's own mount of the token would then collide with that in cluster/launcher.yaml.
# `ray job stop` would kill a run after 3 s, while its workers may need 10 s to store their last records.
ENV RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0 RAY_JOB_STOP_WAIT_TIME_S=20 PYTHONUNBUFFERED=1
WORKDIR /opt/distsearch
COPY pyproject.toml constraints.txt README.md LICENSE ./

# PyTorch's usual Linux wheel brings its own CUDA libraries. The host needs the container toolkit and, for torch 2.13,
# NVIDIA driver 580 or newer.
FROM base AS cuda
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt torch
COPY src src
COPY jobs jobs
RUN pip install --no-cache-dir --constraint constraints.txt .
USER 1000
WORKDIR /home/ray

FROM base AS cpu
# Set this to the index of PyTorch's CPU wheels to leave some gigabytes of CUDA libraries out.
ARG TORCH_INDEX=""
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --no-deps --constraint constraints.txt ${TORCH_INDEX:+"--index-url=$TORCH_INDEX"} torch
COPY src src
COPY jobs jobs
# A head's autoscaler needs boto3 on AWS.
RUN pip install --no-cache-dir --constraint constraints.txt ".[aws]"
USER 1000
WORKDIR /home/ray
