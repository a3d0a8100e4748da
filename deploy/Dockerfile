# From the project's folder: docker build --file deploy/Dockerfile --tag fanout .

# The full image has a compiler, for a dependency that lacks a wheel for this machine.
FROM python:3.15 AS build
COPY . /source
RUN python -m venv /opt/fanout && /opt/fanout/bin/pip install --no-cache-dir /source

FROM python:3.15-slim
COPY --from=build /opt/fanout /opt/fanout
RUN useradd --uid 1935 --home-dir /var/lib/fanout --no-create-home fanout \
    && install --directory --owner fanout --mode 700 /var/lib/fanout
ENV PATH=/opt/fanout/bin:$PATH \
    FANOUT_RTMP=0.0.0.0:1935 \
    FANOUT_HTTP=0.0.0.0:8080 \
    FANOUT_STATE_DIR=/var/lib/fanout
USER 1935
WORKDIR /var/lib/fanout
# It holds the secret behind the publish keys.
VOLUME /var/lib/fanout
EXPOSE 1935 8080
# Not /healthz: a full or draining server says 503 there, and must not be restarted for it.
HEALTHCHECK CMD ["fanout", "top", "--limit", "1", "--json"]
ENTRYPOINT ["fanout"]
CMD ["serve"]
