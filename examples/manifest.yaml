# Start with it:    trunkline up -f examples/manifest.yaml
# Or apply it:      trunkline apply -f examples/manifest.yaml --dry-run
# It reads ADMIN_PASSWORD, CI_SECRET and DOCS_KEY from the environment.
apiVersion: trunkline/v1
org: acme

users:
  admin@example.com: {password: "${ADMIN_PASSWORD}", admin: true}
groups:
  Engineering: [user:admin@example.com]
apps:
  ci: # its client id is acme.ci
    secrets: ["${CI_SECRET}"]
    applicationScopes: [OR.Execution, OR.Jobs]
    admin: true

tenants:
  default:
    policies: {mcp-dynamic-clients: true}
    folders:
      Shared:
        roles:
          Automation User: [group:Engineering, app:ci]
        assets:
          DocsKey: {secret: "${DOCS_KEY}"}
        servers:
          docs:
            type: remote
            url: https://docs.example.com/mcp
            headers: {X-Api-Key: "%ASSETS/DocsKey%"}
        folders:
          Tools: # has the roles of Shared too
            servers:
              time:
                type: command
                command: uvx
                args: [mcp-server-time]
                env: {TZ: UTC}
                limits: {idle: 2m}
