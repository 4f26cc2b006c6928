openapi: 3.0.3
info: { title: The back end of the fault harness, version: "1" }
paths:
  /quote:
    get:
      operationId: quote
      parameters:
        - { name: job, in: query, required: true, schema: { type: string } }
        - { name: millis, in: query, required: true, schema: { type: integer } }
      responses:
        "200": { description: A receipt }
  /book:
    post:
      operationId: book
      parameters:
        - { name: job, in: query, required: true, schema: { type: string } }
        - { name: millis, in: query, required: true, schema: { type: integer } }
        - { name: gated, in: query, schema: { type: boolean } }
      responses:
        "200": { description: A receipt }
