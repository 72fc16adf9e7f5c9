# yaml-language-server: $schema=../../docs/policy.schema.json
#
# A shop's support agent. Try it:
#   agent-context policy check policy.yaml --tools tools.json
#   agent-context process samples/get_order.json --tool get_order --policy policy.yaml

# A tool that ships before its rule passes only ids, status, errors and short values.
strict: true

tools:
  # Card numbers are hidden in every tool's results. A pattern with only `redact` is not a rule.
  "*":
    redact:
      patterns: ['\b(?:\d{4}[ -]){3}\d{4}\b', '\b4\d{15}\b']

  get_order:
    keep: [order_id, status, refund, shipping, items, total, customer]
    drop: ["items[].description", "items[].image_url", promotions, audit]
    max_tokens: 1500
    intents:
      # When an order is over its cap, a question about delivery gets these fields first.
      - name: delivery
        when: [arrive, deliver, where is, 什么时候到, 物流]
        keep: [order_id, shipping]
    redact:
      fields: [customer.email, customer.phone]

  track_shipment:
    keep: [tracking_number, status, estimated_delivery, events]
    drop: ["events[].scanner"]
    max_tokens: 500
    # Without a summarizer model, a long trail is summarized by rules.
    summary: model
    background: true

  "recommend_*":
    keep: ["products[].sku", "products[].name", "products[].price", "products[].blurb"]
    drop: ["products[].image_url", campaign]
    density: low
    # One session in ten goes without the marketing copy.
    canary:
      percent: 10
      keep: ["products[].sku", "products[].name", "products[].price"]
      drop: ["products[].blurb", "products[].image_url", campaign]
