# python run.py
name: order-by-browser
description: Orders once through the form of a shop, and keeps the invoice.

inputs:
  shop: { description: The shop's address }
  customer: { default: Ada }
  item: { default: Teapot }

steps:
  - id: open
    request:
      goal: Open the shop
      operation: { kind: browser, action: navigate, url: "${{ inputs.shop }}/" }

  - id: fill
    request:
      goal: Fill in the order
      operation:
        kind: browser
        action: fill_form
        url: ${{ inputs.shop }}/
        fields:
          - { target: { name: Your name }, value: "${{ inputs.customer }}" }
          - { target: { role: combobox, name: Item }, value: "${{ inputs.item }}" }
          - { target: { name: Wrap it }, value: "true" }

  - id: order
    request:
      goal: Place the order
      operation:
        kind: browser
        action: click
        url: ${{ inputs.shop }}/
        target: { role: button, name: Place order }
    expect:
      - { type: url_matches, pattern: "*/thanks" }
      - { type: page_contains, text: Thank you }
    # If the engine dies during the click, this finds out what became of it.
    check:
      get: ${{ inputs.shop }}/invoice.txt

  - id: picture
    request:
      goal: Keep a picture of the confirmation
      operation: { kind: browser, action: screenshot }

  - id: invoice
    request:
      goal: Download the invoice
      operation:
        kind: browser
        action: download
        url: ${{ inputs.shop }}/thanks
        target: { role: link, name: Invoice }

outputs:
  screenshot: steps.picture.result.path
  invoice: steps.invoice.result.path
