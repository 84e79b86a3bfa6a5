# A general coding image: C, Python, Node, Go, Rust, Java and everyday tools.
#
#     docker build --tag sandbar-base images/base
#     sandbar exec --sandbox-driver docker --image sandbar-base -- make test
#
# It has no user and no entry point, because Sandbar brings both.
ARG PARENT=debian:13-slim
FROM ${PARENT}

RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        build-essential cmake pkg-config \
        python3 python3-dev python3-pip python3-venv python-is-python3 \
        nodejs npm \
        golang-go \
        cargo \
        default-jdk-headless maven \
        ca-certificates curl file git jq less openssh-client procps ripgrep sqlite3 unzip xz-utils \
 && rm -rf /var/lib/apt/lists/*

ENV LANG=C.UTF-8
