# The five operations of the protocol's checkout as of 2026-04-17, with only their main fields.
openapi: 3.1.0
info: { title: Shop, description: Sells through checkout sessions., version: "2026-04-17" }
servers: [{ url: "http://127.0.0.1:8000" }]
paths:
  /checkout_sessions:
    parameters: [{ $ref: "#/components/parameters/Version" }]
    post:
      operationId: createCheckoutSession
      summary: Start a checkout with some items
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [line_items, currency, capabilities]
              properties:
                line_items: { $ref: "#/components/schemas/Items" }
                currency: { type: string }
                capabilities: { type: object }
                buyer: { type: object }
  /checkout_sessions/{checkout_session_id}:
    parameters: [{ $ref: "#/components/parameters/Session" }, { $ref: "#/components/parameters/Version" }]
    get:
      operationId: getCheckoutSession
      summary: Read a checkout as it stands
    post:
      operationId: updateCheckoutSession
      summary: Change a checkout's items or its buyer
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                line_items: { $ref: "#/components/schemas/Items" }
                buyer: { type: object }
  /checkout_sessions/{checkout_session_id}/complete:
    parameters: [{ $ref: "#/components/parameters/Session" }, { $ref: "#/components/parameters/Version" }]
    post:
      operationId: completeCheckoutSession
      summary: Pay for a checkout and place its order
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [payment_data]
              properties:
                payment_data: { type: object }
  /checkout_sessions/{checkout_session_id}/cancel:
    parameters: [{ $ref: "#/components/parameters/Session" }, { $ref: "#/components/parameters/Version" }]
    post:
      operationId: cancelCheckoutSession
      summary: Cancel a checkout that has not been completed
components:
  parameters:
    Session: { name: checkout_session_id, in: path, required: true, schema: { type: string } }
    Version: { name: API-Version, in: header, required: true, schema: { enum: ["2026-04-17"] } }
  schemas:
    Items:
      type: array
      items: { type: object, required: [id], properties: { id: { type: string } } }
