# python run.py order
name: order
description: Places an order, and believes it only once the shop shows it in a second request.

inputs:
  api: { description: The shop's address }
  item: { default: teapot }

steps:
  - id: order
    post: ${{ inputs.api }}/orders
    json:
      item: ${{ inputs.item }}
    expect:
      - { type: result_equals, path: status, value: 201 }
      - type: http_resource_matches
        url: ${{ inputs.api }}/orders/{{json.id}}
        path: json.state
        value: confirmed

outputs:
  orderId: steps.order.result.json.id
