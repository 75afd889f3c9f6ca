# One image for the command, Ray's nodes and the MLflow server. From the repository's root:
#   docker build --file deploy/Dockerfile --build-arg UID=$(id -u) --tag augsweep .
# torch brings its own CUDA, so the host needs only NVIDIA's driver and container toolkit.
FROM python:3.11-slim

# KubeRay's health checks call wget.
RUN apt-get update && apt-get install --yes --no-install-recommends wget && rm -rf /var/lib/apt/lists/*
RUN --mount=type=bind,target=/source,rw pip install --no-cache-dir "/source[deploy]"

# The owner of the study's folder, who may be root. Kubernetes may run the image as any other user, with the same home.
ARG UID=1000
RUN useradd --non-unique --uid "$UID" augsweep && install --directory --mode 1777 /home/augsweep /artifacts
ENV HOME=/home/augsweep USER=augsweep
USER $UID
WORKDIR /home/augsweep

# KubeRay calls `ray start` itself. Without this file Ray asks cloud metadata addresses where it runs, and it posts
# a report even to say that reports are off.
RUN echo '{}' > ray_bootstrap_config.yaml
ENV RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9 \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    HF_HUB_DISABLE_TELEMETRY=1

CMD ["augsweep", "--help"]
