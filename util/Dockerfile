# The official nginx image with the modules added.  From the top of the tree:
#
#     docker build -f util/Dockerfile -t nginx-registry .
#
# NGINX_TAG is any tag of the image that is based on Debian.

ARG NGINX_TAG=stable

FROM nginx:${NGINX_TAG} AS build

RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev make \
        libpcre2-dev libssl-dev zlib1g-dev libcurl4-openssl-dev libyajl-dev \
        libc-ares-dev libxxhash-dev libzookeeper-st-dev libpq-dev \
        libmariadb-dev libprotobuf-c-dev protobuf-c-compiler

# The image sets NGINX_VERSION, and its nginx is built with --with-compat.

RUN mkdir /usr/src/nginx \
    && curl -fsSL -o /tmp/nginx.tar.gz \
        "https://nginx.org/download/nginx-${NGINX_VERSION}.tar.gz" \
    && tar -xzf /tmp/nginx.tar.gz -C /usr/src/nginx --strip-components=1

WORKDIR /usr/src/ngx_registry_module

COPY Makefile config ngx_registry_module.c ./
COPY util util
COPY src src

RUN make -j"$(nproc)" install NGINX_SRC=/usr/src/nginx DESTDIR=/out


FROM nginx:${NGINX_TAG}

# libcurl is in the image already.

RUN apt-get update \
    && apt-get install -y --no-install-recommends libyajl2 libc-ares2 \
        libzookeeper-st2 libpq5 libmariadb3 libprotobuf-c1 \
    && rm -rf /var/lib/apt/lists/*

COPY --from=build /out/usr/lib/nginx/modules/ /usr/lib/nginx/modules/

RUN nginx -t -g "$(cd /etc/nginx && printf 'load_module %s; ' \
        modules/ngx_registry_module.so modules/ngx_registry_*_module.so \
        modules/ngx_stream_registry_module.so)"
