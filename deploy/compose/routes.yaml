# Traefik's routes. The longest rule that matches wins.
http:
  routers:
    gateway:
      rule: PathPrefix(`/`)
      service: gateway
    auth:
      rule: PathRegexp(`^/(identity_|\.well-known/(oauth-authorization-server|openid-configuration))(/|$)`)
      service: auth
    control:
      rule: PathRegexp(`^/(api|console)(/|$)`)
      service: control
    relay:
      rule: PathRegexp(`^/relay_(/|$)`)
      service: relay
  services:
    gateway:
      loadBalancer: {servers: [{url: "http://gateway:8080"}]}
    auth:
      loadBalancer: {servers: [{url: "http://auth:8080"}]}
    control:
      loadBalancer: {servers: [{url: "http://control:8080"}]}
    relay:
      loadBalancer: {servers: [{url: "http://relay:8080"}]}
