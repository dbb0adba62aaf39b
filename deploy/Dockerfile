# From the root of the checkout: docker build -f deploy/Dockerfile -t sendtrail .
FROM python:3.15-slim-trixie AS base

FROM base AS build
WORKDIR /source
COPY . .
RUN python -m venv --without-pip /opt/sendtrail
RUN pip --python /opt/sendtrail/bin/python install --quiet -c constraints.txt .

FROM base
COPY --from=build /opt/sendtrail /opt/sendtrail
# A container runs one service, so all can have the same operations port.
ENV PATH=/opt/sendtrail/bin:$PATH \
    SENDTRAIL_CONSOLE_HOST=0.0.0.0 \
    SENDTRAIL_GATEWAY_HOST=0.0.0.0 \
    SENDTRAIL_GATEWAY_PORT=8700 \
    SENDTRAIL_OPS_HOST=0.0.0.0 \
    SENDTRAIL_OPS_PORT=8710 \
    SENDTRAIL_PORTAL_HOST=0.0.0.0 \
    SENDTRAIL_SENDER_HOST=0.0.0.0
EXPOSE 8700 8701 8702 8704 8710
RUN useradd --uid 10001 --user-group --no-create-home sendtrail
# By number, or Kubernetes cannot tell that it is not root.
USER 10001:10001
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, os, sys; \
ops = http.client.HTTPConnection('127.0.0.1', int(os.environ['SENDTRAIL_OPS_PORT'])); \
ops.request('GET', '/readyz'); sys.exit(ops.getresponse().status != 200)"]
ENTRYPOINT ["sendtrail"]
CMD ["--help"]
