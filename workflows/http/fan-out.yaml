# python run.py fan-out
name: fan-out
description: Charges every customer once, although the reply to one of the charges is lost.

inputs:
  api: { description: The shop's address }

nodes:
  - id: list
    request:
      goal: List the customers
      operation:
        kind: http
        action: request
        url: ${{ inputs.api }}/customers

  - id: charge
    type: for_each
    items: from_json(nodes.list.result.content).customers
    concurrency: 3
    body:
      - goal: Charge ${{ item.name }}
        operation:
          kind: http
          action: request
          method: POST
          url: ${{ inputs.api }}/payments
          json:
            # We choose the id, so that the payment can be looked up without its reply.
            id: ${{ run.id }}-${{ index }}
            customer: ${{ item.name }}
            amount: ${{ item.owes }}
          spend:
            provider: shop
            amount: ${{ item.owes }}
            currency: EUR
        requiredEvidence:
          - { type: result_equals, path: status, value: 201 }
        reconciliation:
          - type: http_resource_matches
            url: ${{ inputs.api }}/payments/${{ run.id }}-${{ index }}
            path: json.state
            value: confirmed

outputs:
  charged: sum(from_json(nodes.list.result.content).customers[].owes)
