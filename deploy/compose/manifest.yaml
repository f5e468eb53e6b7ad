# The first organization of compose.yaml. It is applied at each start.
apiVersion: trunkline/v1
org: acme
users:
  admin@example.com: {password: "${ADMIN_PASSWORD}", admin: true}
apps:
  ci: {secrets: ["${CI_SECRET}"], applicationScopes: [OR.Execution, OR.Jobs], admin: true}
groups:
  Developers: [user:admin@example.com]
tenants:
  default:
    policies: {mcp-dynamic-clients: true}
    folders:
      Shared:
        roles:
          Automation Developer: [group:Developers, app:ci]
