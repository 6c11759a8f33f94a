# python run.py saga                  the shipment is refused, so the rest is undone
# python run.py saga --set to=Lisbon  it goes through
name: saga
description: Orders, pays and ships. If a step fails, the earlier ones are undone, last first.

inputs:
  api: { description: The shop's address }
  to: { default: Atlantis }

nodes:
  - id: order
    request:
      goal: Order a teapot
      operation:
        kind: http
        action: request
        method: POST
        url: ${{ inputs.api }}/orders
        json: { item: teapot }
      requiredEvidence: &created
        - { type: result_equals, path: status, value: 201 }

  - id: pay
    request:
      goal: Pay for the order
      operation:
        kind: http
        action: request
        method: POST
        url: ${{ inputs.api }}/payments
        json:
          order: ${{ from_json(nodes.order.result.content).id }}
          amount: 25
        spend: { provider: shop, amount: 25, currency: EUR }
      requiredEvidence: *created

  - id: ship
    dependsOn: [pay]
    request:
      goal: Ship the order
      operation:
        kind: http
        action: request
        method: POST
        url: ${{ inputs.api }}/shipments
        json:
          order: ${{ from_json(nodes.order.result.content).id }}
          to: ${{ inputs.to }}
      requiredEvidence: *created

  - id: refund
    type: compensation
    forNodeId: pay
    request:
      goal: Refund the payment
      operation:
        kind: http
        action: request
        method: DELETE
        url: &payment ${{ inputs.api }}/payments/${{ from_json(nodes.pay.result.content).id }}
      requiredEvidence:
        - { type: http_resource_matches, url: *payment, path: status, value: 404 }

  - id: withdraw
    type: compensation
    forNodeId: order
    request:
      goal: Withdraw the order
      operation:
        kind: http
        action: request
        method: DELETE
        url: &order ${{ inputs.api }}/orders/${{ from_json(nodes.order.result.content).id }}
      requiredEvidence:
        - { type: http_resource_matches, url: *order, path: status, value: 404 }
