# An agent on an internal network, whose only way out is hb-proxy. docs/guides/deploy-the-proxy.md explains it.
#
#   docker load --input hb-proxy-*.image.tar
#   docker compose up --detach proxy
#   docker compose run --rm agent curl https://example.org/
#   docker compose exec proxy hb-proxy holds --control /tmp/control.sock --follow

services:
  proxy:
    image: ${HB_IMAGE:-hb-proxy:0.1.0}
    command: >-
      serve --policy /etc/hb/hb-policy.toml --state /var/lib/hb/state
      --control /tmp/control.sock --metrics 127.0.0.1:9128 --publish-ca /var/lib/hb-public/ca.pem
      --listen ${HB_NET:-172.31.250}.2:3128 --clients ${HB_NET:-172.31.250}.0/24 ${HB_FLAGS:-}
    volumes:
      # A folder, so that a reload sees a file that an editor has replaced.
      - ./policy:/etc/hb:ro
      - state:/var/lib/hb
      - public:/var/lib/hb-public
    networks:
      inside:
        ipv4_address: ${HB_NET:-172.31.250}.2
      outside:
    healthcheck:
      test: [CMD, hb-proxy, holds, --control, /tmp/control.sock, --json]
      interval: 3s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    sysctls:
      # Packets from the agent end here, and are never routed on.
      net.ipv4.ip_forward: 0

  agent:
    image: ${AGENT_IMAGE:-buildpack-deps:stable-curl}
    depends_on:
      proxy:
        condition: service_healthy
    environment:
      http_proxy: &proxy http://${HB_NET:-172.31.250}.2:3128
      https_proxy: *proxy
      HTTP_PROXY: *proxy
      HTTPS_PROXY: *proxy
      SSL_CERT_FILE: &ca /etc/hb/ca.pem
      CURL_CA_BUNDLE: *ca
      GIT_SSL_CAINFO: *ca
      NODE_EXTRA_CA_CERTS: *ca
      REQUESTS_CA_BUNDLE: *ca
    volumes:
      # The certificate alone. The key, the answers and the log are in `state`.
      - public:/etc/hb:ro
    networks: [inside]
    # Older engines pass DNS queries on even from an internal network. This gives them nowhere to go.
    dns: [127.0.0.1]
    user: "65534:65534"
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

networks:
  inside:
    internal: true
    driver_opts:
      # Without this the host has an address here, and the agent can reach the host's services.
      com.docker.network.bridge.inhibit_ipv4: "true"
    ipam:
      config:
        - subnet: ${HB_NET:-172.31.250}.0/24
  outside:

volumes:
  state:
  public:
