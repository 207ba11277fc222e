# A service for docker.conf, whose containers answer with their host names.  It
# needs no label, and no published port:
#
#     docker compose -p shop -f compose.yaml up -d --scale web=3

services:
  web:
    image: busybox
    expose:
      - "8000"
    command:
      - sh
      - -c
      - |
        mkdir -p /www && hostname > /www/index.html
        trap 'sleep 2; exit' TERM    # time for nginx to stop sending requests
        httpd -f -p 8000 -h /www &
        wait
