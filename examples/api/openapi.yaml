openapi: 3.1.0
info: { title: Freight desk, description: Tracks and books parcels., version: "1" }
servers: [{ url: "http://127.0.0.1:8000" }]
paths:
  /parcels/{id}:
    get:
      operationId: track
      summary: Say where a parcel is
      parameters: [{ name: id, in: path, required: true, schema: { type: integer } }]
  /parcels:
    post:
      operationId: book
      summary: Book a parcel
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [weight_kg]
              properties:
                weight_kg: { type: number }
