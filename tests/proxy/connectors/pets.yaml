openapi: 3.0.3
info: {title: Pets, version: 1.0}
servers:
  - url: /api
paths:
  /whoami:
    get:
      operationId: whoami
      summary: Who the token belongs to
  /pets:
    get:
      operationId: listPets
      summary: List the café's pets
      parameters:
        - {name: limit, in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: country, in: query, schema: {type: string, enum: [NO, SE]}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: X-Note, in: header, schema: {type: string}}
        - {name: taste, in: cookie, schema: {type: string}}
    post:
      operationId: addPet
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Pet"}
      responses:
        201:
          description: Created
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pet"}
  /pets/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {type: string}}
    get:
      operationId: getPet
    delete:
      operationId: removePet
components:
  schemas:
    Pet:
      type: object
      required: [id, name]
      properties:
        id: {type: integer, readOnly: true}
        name: {type: string}
        born: {type: string, nullable: true, example: 2020-02-29}
        litter: {type: array, items: {$ref: "#/components/schemas/Pet"}}
