# Traefik in front of an application on port 3000, asking `sluicegate serve` about each request.
#
#   traefik --entryPoints.web.address=127.0.0.1:8000 --providers.file.filename=traefik.yaml

http:
  middlewares:
    sluicegate:
      forwardAuth:
        address: http://127.0.0.1:8080/v1/auth
        # With true, a client behind a trusted load balancer could name its own method and path.
        trustForwardHeader: false

  routers:
    app:
      rule: PathPrefix(`/`)
      middlewares: [sluicegate]
      service: app

  services:
    app:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
