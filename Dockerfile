# docker build --target cpu --tag steelsight:cpu .      (or cuda; see docs/deployment.md)
# Debian's archive drops a version when it is replaced, so none is pinned.
# hadolint global ignore=DL3008

FROM python:3.14-slim AS base
# curl is for the health check.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --home-dir /tmp steelsight \
    && install --directory --owner steelsight --group steelsight /var/lib/steelsight

FROM base AS build-cpu
COPY . /src
RUN python3 -m venv /opt/steelsight \
    && /opt/steelsight/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src

FROM build-cpu AS build-cuda
RUN /opt/steelsight/bin/pip install --no-cache-dir --constraint /src/constraints.txt "/src[cuda]"

FROM base AS runtime
ENV PATH=/opt/steelsight/bin:$PATH
# Set it again if the plant file has another port, another host, or TLS.
ENV STEELSIGHT_HEALTH_URL=http://127.0.0.1:8080/healthz
USER 10001:10001
WORKDIR /var/lib/steelsight
VOLUME /var/lib/steelsight
EXPOSE 8080 4840 5020
HEALTHCHECK --interval=10s --timeout=5s --start-period=120s \
    CMD ["sh", "-c", "curl --fail --silent --insecure --noproxy '*' $STEELSIGHT_HEALTH_URL || exit 1"]
ENTRYPOINT ["steelsight"]
CMD ["serve", "/etc/steelsight/plant.toml"]

# CUDA and cuDNN come as Python packages. The host gives only the driver.
FROM runtime AS cuda
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=build-cuda /opt/steelsight /opt/steelsight

FROM runtime AS cpu
COPY --from=build-cpu /opt/steelsight /opt/steelsight
