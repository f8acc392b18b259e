# From the repository's root: docker build -f deploy/Dockerfile -t phigate .
ARG PYTHON_IMAGE=python:3.11-slim-bookworm

FROM ${PYTHON_IMAGE} AS build
WORKDIR /src
COPY pyproject.toml README.md ./
COPY phigate phigate
COPY models models
COPY scoring scoring
COPY streams streams
RUN python -m venv /opt/phigate/venv \
    && /opt/phigate/venv/bin/pip install --no-cache-dir . \
    && /opt/phigate/venv/bin/phigate model /opt/phigate/model \
    && chmod -R a+rX /opt/phigate

FROM ${PYTHON_IMAGE}
# A new named volume starts as a copy of this folder, so it gets its owner, and a tokens file that admits no one.
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/phigate phigate \
    && install -d -o 10001 -g 10001 /var/lib/phigate \
    && install -m 600 -o 10001 -g 10001 /dev/null /var/lib/phigate/tokens.yaml
COPY --from=build /opt/phigate /opt/phigate
ENV PATH=/opt/phigate/venv/bin:$PATH \
    PHIGATE_MODEL_DIR=/opt/phigate/model \
    PHIGATE_HTTP=0.0.0.0:6066 \
    PHIGATE_TOKENS=/var/lib/phigate/tokens.yaml
USER 10001:10001
WORKDIR /var/lib/phigate
EXPOSE 6066
ENTRYPOINT ["phigate"]
CMD ["worker", "--log-format", "json"]
