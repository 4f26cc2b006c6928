openapi: 3.0.3
info: { title: The back end of the fault harness, version: "1" }
paths:
  /quote:
    get:
      operationId: quote
      parameters:
        - $ref: "#/components/parameters/job"
        - $ref: "#/components/parameters/millis"
      responses:
        "200": { description: A receipt }
  /book:
    post:
      operationId: book
      parameters:
        - $ref: "#/components/parameters/job"
        - $ref: "#/components/parameters/millis"
        - $ref: "#/components/parameters/gated"
        - $ref: "#/components/parameters/busy"
      responses:
        "200": { description: A receipt }
  /export:
    post:
      operationId: export
      parameters:
        - $ref: "#/components/parameters/job"
        - $ref: "#/components/parameters/millis"
        - $ref: "#/components/parameters/fails"
        - $ref: "#/components/parameters/busy"
      responses:
        "202": { description: The job is at the Location }
  /render:
    post:
      operationId: render
      parameters:
        - $ref: "#/components/parameters/job"
        - $ref: "#/components/parameters/millis"
        - $ref: "#/components/parameters/fails"
        - $ref: "#/components/parameters/gated"
      responses:
        "200": { description: The job's id and status }
  /renders/{id}:
    delete:
      operationId: cancelRender
      parameters:
        - { name: id, in: path, required: true, schema: { type: string } }
      responses:
        "200": { description: The request is noted }
components:
  parameters:
    job: { name: job, in: query, required: true, schema: { type: string } }
    millis: { name: millis, in: query, required: true, schema: { type: integer } }
    gated: { name: gated, in: query, schema: { type: boolean } }
    fails: { name: fails, in: query, schema: { type: boolean } }
    busy: { name: busy, in: query, schema: { type: boolean } }
