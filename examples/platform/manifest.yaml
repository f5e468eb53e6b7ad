# One platform server with a tool of each kind. docs/platform.md has the steps.
# It reads FINANCE_PASSWORD and ACCOUNTS_URL from the environment.
apiVersion: trunkline/v1
org: acme

users: # a connector's activities need a signed-in user
  finance@example.com: {password: "${FINANCE_PASSWORD}"}

tenants:
  default:
    folders:
      Finance:
        key: 7b1f0c52-3a94-4d6e-8f21-5c0e9a4d7b36
        roles:
          Automation Developer: [user:finance@example.com]

        servers:
          expenses:
            type: platform
            tools:
              review_claim: {process: review} # an agent
              close_month: {process: close-month} # an agentic process
              enter_payment: {process: ledger} # an RPA workflow
              find_approver: {apiWorkflow: approver} # an API workflow
              get_employee: {activity: accounts.getEmployee} # a connector's activity

        processes:
          review: {package: expenses}
          close-month: {package: expenses, type: agentic}
          ledger: {package: ledger, type: rpa}

        connectors:
          accounts:
            baseUrl: "${ACCOUNTS_URL}"
            openapi:
              openapi: 3.1.0
              info: {title: Accounts, version: "1"}
              paths:
                /employees/{id}:
                  get:
                    operationId: getEmployee
                    summary: Look up an employee.
                    parameters:
                      - {name: id, in: path, required: true, schema: {type: string}}
                    responses:
                      "200": {description: The employee and their manager's id.}

        apiWorkflows:
          approver:
            arazzo:
              arazzo: 1.0.1
              info: {title: Approver, version: "1"}
              sourceDescriptions:
                - {name: accounts, url: accounts.yaml} # the name makes it the connector above
              workflows:
                - workflowId: findApprover
                  summary: Find who approves an employee's claims.
                  inputs:
                    type: object
                    properties: {employee: {type: string}}
                    required: [employee]
                  steps:
                    - stepId: employee
                      operationId: getEmployee
                      parameters: [{name: id, in: path, value: $inputs.employee}]
                      successCriteria: [{condition: $statusCode == 200}]
                      outputs: {manager: $response.body#/manager}
                    - stepId: manager
                      operationId: getEmployee
                      parameters: [{name: id, in: path, value: $steps.employee.outputs.manager}]
                      outputs: {email: $response.body#/email}
                  outputs: {approver: $steps.manager.outputs.email}
