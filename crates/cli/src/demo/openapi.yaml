openapi: 3.1.0
info:
  title: Freight desk
  version: "1.0"
  description: A sample freight forwarder. Its rates and tariffs are invented.
security:
  - gateway: []
paths:
  /quote:
    get:
      operationId: quote
      summary: Quote freight
      description: Prices a parcel by sea or air. A bulky one pays by volume.
      tags: [freight]
      parameters:
        - $ref: "#/components/parameters/weight_kg"
        - { name: mode, in: query, required: true, schema: { $ref: "#/components/schemas/Mode" } }
        - { name: length_cm, in: query, schema: { $ref: "#/components/schemas/Side" } }
        - { name: width_cm, in: query, schema: { $ref: "#/components/schemas/Side" } }
        - { name: height_cm, in: query, schema: { $ref: "#/components/schemas/Side" } }
      responses:
        200: { description: The chargeable weight and the price. }
        400: { description: Only some of the three sides were given. }
  /oversize:
    get:
      operationId: oversize_surcharge
      summary: Oversize surcharge
      description: The surcharge for a long, bulky or heavy parcel.
      tags: [freight]
      parameters:
        - $ref: "#/components/parameters/weight_kg"
        - { name: length_cm, in: query, required: true, example: 150, schema: { $ref: "#/components/schemas/Side" } }
        - { name: width_cm, in: query, required: true, example: 40, schema: { $ref: "#/components/schemas/Side" } }
        - { name: height_cm, in: query, required: true, example: 30, schema: { $ref: "#/components/schemas/Side" } }
      responses:
        200: { description: The surcharge and its reasons. }
  /tariffs:
    get:
      operationId: search_tariffs
      summary: Search tariffs
      description: Finds tariff codes, or lists all.
      tags: [customs]
      parameters:
        - { name: product, in: query, schema: { type: string, minLength: 2, maxLength: 200, examples: [bicycle] } }
        - { name: page, in: query, schema: { type: integer, minimum: 1 } }
      responses:
        200: { description: "Five of the tariffs that match, the best first." }
  /tariffs/{code}:
    get:
      operationId: get_tariff
      summary: Tariff by code
      description: The goods and the duty rate of a tariff code.
      tags: [customs]
      parameters:
        - { name: code, in: path, schema: { $ref: "#/components/schemas/Code" }, required: true }
      responses:
        200: { description: The tariff. }
        404: { description: No tariff has that code. }
  /duty:
    post:
      operationId: import_duty
      summary: Import duty
      description: The duty and tax on goods. Takes 3 seconds.
      tags: [customs]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [code, value_usd]
              properties:
                code: { $ref: "#/components/schemas/Code" }
                value_usd: { type: number, exclusiveMinimum: 0, maximum: 1000000, examples: [400] }
      responses:
        202: { description: "Customs is assessing the goods. `Location` gives its progress, and then the duty and the tax." }
        404: { description: No tariff has that code. }
  /parcels:
    get:
      operationId: list_parcels
      summary: My parcels
      description: Lists your parcels.
      tags: [members]
      responses:
        200: { description: The caller's parcels. }
    post:
      operationId: book
      summary: Book a parcel
      description: Books a parcel, and issues its invoice.
      tags: [members]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [weight_kg, mode]
              properties:
                weight_kg: { $ref: "#/components/schemas/Weight" }
                mode: { $ref: "#/components/schemas/Mode" }
                length_cm: { $ref: "#/components/schemas/Side" }
                width_cm: { $ref: "#/components/schemas/Side" }
                height_cm: { $ref: "#/components/schemas/Side" }
                contents: { type: string, maxLength: 200 }
      responses:
        201: { description: The new parcel and its invoice. }
  /parcels/{id}:
    get:
      operationId: track_parcel
      summary: Track a parcel
      description: Where one of your parcels is.
      tags: [members]
      parameters:
        - { name: id, in: path, required: true, schema: { type: string, examples: [P-1001] } }
      responses:
        200: { description: The parcel. }
        404: { description: The caller has no such parcel. }
  /invoices:
    get:
      operationId: list_invoices
      summary: My invoices
      description: Lists your invoices.
      tags: [members]
      responses:
        200: { description: The caller's invoices. }
components:
  securitySchemes:
    gateway: { type: apiKey, in: header, name: Gateway-Secret }
  parameters:
    weight_kg: { name: weight_kg, in: query, required: true, schema: { $ref: "#/components/schemas/Weight" } }
  schemas:
    Weight: { type: number, exclusiveMinimum: 0, maximum: 1000, examples: [2] }
    Side: { type: number, exclusiveMinimum: 0, maximum: 600 }
    Mode: { type: string, enum: [air, sea] }
    Code: { type: string, examples: ["8712.00"] }
