# The gate. docs/gate.md tells how to run it.
FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml README.md ./
COPY prompts prompts
COPY src src
RUN python -m venv /opt/modelcache && /opt/modelcache/bin/pip install --no-cache-dir '.[gate,postgres]'

FROM python:3.13-slim
COPY --from=build /opt/modelcache /opt/modelcache
RUN useradd --uid 10001 --create-home gate && install -d -o gate /data
USER 10001
WORKDIR /data
VOLUME /data
ENV PATH=/opt/modelcache/bin:$PATH
EXPOSE 8000
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/health'); assert c.getresponse().status == 200"]
# It refuses to start on this address without a token.
ENTRYPOINT ["modelcache", "serve", "--host", "0.0.0.0"]
