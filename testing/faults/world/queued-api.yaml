openapi: 3.0.3
info: { title: The part of the back end that takes few calls at once, version: "1" }
paths:
  /reserve:
    post:
      operationId: reserve
      parameters:
        - { name: job, in: query, required: true, schema: { type: string } }
        - { name: millis, in: query, required: true, schema: { type: integer } }
        - { name: gated, in: query, schema: { type: boolean } }
      responses:
        "200": { description: A receipt }
