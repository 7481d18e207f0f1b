# Takes the official image's place: the same port, user, folder and commands.
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts scripts
RUN scripts/install-packages build package
COPY . .
RUN scripts/package

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/build \
    useradd --system --user-group --uid 901 --home-dir /app sakia && \
    install -d -o sakia /app /app/sakia-data && \
    apt-get update && apt-get install -y --no-install-recommends /build/sakia_*.deb && \
    rm -rf /var/lib/apt/lists/*
USER 901
WORKDIR /app
# As in the official image, this makes the log JSON.
ENV NODE_ENV=production
EXPOSE 8080
ENTRYPOINT ["sakia"]
CMD ["start"]
