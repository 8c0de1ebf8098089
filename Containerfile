# bufscale on top of the official image of PostgreSQL 18: see docs/containers.md.
ARG BASE=postgres:18

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3
COPY . /project
WORKDIR /project
# The argument of scripts/source.
ARG SOURCE=--newest
RUN tree=$(scripts/source "$SOURCE") \
    && scripts/container/check-base "$tree" \
    && scripts/package --yes --only deb --source "$tree" --out /out \
    && cp scripts/container/postgres scripts/container/pg_ctl /out

# The base's PATH has /usr/local/bin first. initdb stays the base's, so a new volume is as ever.
FROM $BASE
RUN --mount=type=bind,from=build,source=/out,target=/out \
    apt-get update \
    && apt-get install -y --no-install-recommends /out/bufscale-18_*.deb \
    && rm -rf /var/lib/apt/lists/* \
    && install /out/postgres /out/pg_ctl /usr/local/bin
