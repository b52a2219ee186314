# From the repository's root: docker build -f deploy/Dockerfile -t watchnext .
FROM python:3.11-slim-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends g++
# hnswlib would otherwise be compiled for the building machine's processor.
ENV HNSWLIB_NO_NATIVE=1
COPY . /source
RUN python -m venv /opt/watchnext && /opt/watchnext/bin/pip install --no-cache-dir "/source[s3]"

FROM python:3.11-slim-bookworm
COPY --from=build /opt/watchnext /opt/watchnext
RUN useradd --uid 10001 --create-home watchnext && install -d -o watchnext /data /models
ENV PATH=/opt/watchnext/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba WATCHNEXT_HOST=0.0.0.0 WATCHNEXT_DATA=/data
USER 10001
EXPOSE 8000
ENTRYPOINT ["watchnext"]
CMD ["serve"]
