# python run.py saga                  the shipment is refused, so the rest is undone
# python run.py saga --set to=Lisbon  it goes through
name: saga
description: Orders, pays and ships. If a step fails, the earlier ones are undone, last first.

inputs:
  api: { description: The shop's address }
  to: { default: Atlantis }

steps:
  - id: order
    post: ${{ inputs.api }}/orders
    json: { item: teapot }
    undo:
      delete: &order ${{ inputs.api }}/orders/${{ steps.order.result.json.id }}
      check: { get: *order, status: 404 }

  # A whole request, since only that can say what it spends, which the policy limits.
  - id: pay
    request:
      goal: Pay for the order
      operation:
        kind: http
        action: request
        method: POST
        url: ${{ inputs.api }}/payments
        json:
          order: ${{ steps.order.result.json.id }}
          amount: 25
        spend: { provider: shop, amount: 25, currency: EUR }
    expect: { type: result_equals, path: status, value: 201 }
    undo:
      delete: &payment ${{ inputs.api }}/payments/${{ steps.pay.result.json.id }}
      check: { get: *payment, status: 404 }

  - id: ship
    post: ${{ inputs.api }}/shipments
    json:
      order: ${{ steps.order.result.json.id }}
      to: ${{ inputs.to }}
